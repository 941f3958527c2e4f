package main

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// lookupTime bounds the look-ups of all replicas together.
const lookupTime = 5 * time.Second

// unknownReplicas warns of replicas that are likely mistyped. The hosts may know names that this machine does not.
func (c cluster) unknownReplicas(ctx context.Context, replicas []string) (findings finding.List) {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	var listed []string
	for _, host := range c.Hosts {
		name, _, err := net.SplitHostPort(host)
		if err != nil { // a login has no port
			name = hostlist.LoginHost(host)
		}
		listed = append(listed, name)
	}
	for _, name := range hostlist.WithoutPorts(replicas) {
		if slices.Contains(listed, name) {
			continue
		}
		if _, err := net.DefaultResolver.LookupHost(ctx, name); err == nil {
			continue
		}
		unknown := finding.New(finding.Warning, config.CodeValue,
			"the replica %s is not one of the hosts, and its name does not resolve here", name).
			WithFix("correct -r, or make sure that every host can resolve the name")
		if guess, ok := text.Closest(name, listed); ok {
			unknown = unknown.WithFix("did you mean %s?", guess)
		}
		findings.Add(unknown)
	}
	return findings
}
