// Package answer holds what hosts say about their fabric, and what their answers mean together. It is pure:
// the same types come from this host, from a snapshot and from a remote one, and render prints them.
package answer

import "fmt"

// Group is the hosts that gave one answer.
type Group[T any] struct {
	Hosts  []string
	Answer T
}

// Errors is the hosts that failed, by the text of their error.
type Errors map[string][]string

// Set is what some hosts said, with equal answers folded, in the order of their first host.
type Set[T any] struct {
	Groups []Group[T]
	Errors Errors
}

// One is the Set of a single host.
func One[T any](host string, answer T) Set[T] {
	return Set[T]{Groups: []Group[T]{{Hosts: []string{host}, Answer: answer}}}
}

// Answered lists the hosts that gave an answer.
func (s Set[T]) Answered() []string {
	var hosts []string
	for _, group := range s.Groups {
		hosts = append(hosts, group.Hosts...)
	}
	return hosts
}

// Err tells how many hosts failed, if any.
func (s Set[T]) Err() error {
	failed := 0
	for _, hosts := range s.Errors {
		failed += len(hosts)
	}
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d hosts failed", failed, failed+len(s.Answered()))
}
