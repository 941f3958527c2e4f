package client

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const (
	// maxReplies is the limit, in bytes, for all the different replies to one command together.
	maxReplies = 128 << 20
	// minItemSize is what a list item counts for at least, since an empty one takes memory too.
	minItemSize = 64
	// maxErrorText keeps one host's error from filling the screen.
	maxErrorText = 2000
)

var errTooManyReplies = fmt.Errorf(
	"the replies together are larger than the limit of %d MiB; ask fewer hosts at once, or narrow a scan with -p",
	maxReplies>>20)

// collector keeps each different answer once. Many goroutines may add to it.
type collector[T any] struct {
	mu     sync.Mutex
	room   int // bytes
	groups map[[sha256.Size]byte]*answer.Group[T]
	errors answer.Errors
}

func newCollector[T any](room int) *collector[T] {
	return &collector[T]{room: room, groups: map[[sha256.Size]byte]*answer.Group[T]{}, errors: answer.Errors{}}
}

// add keeps a host's answer. Two answers are equal if their messages are.
func (c *collector[T]) add(host string, value T, message proto.Message) error {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return err
	}
	key := sha256.Sum256(data)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.groups[key] == nil {
		size := max(len(data), rpc.CountItems(data, message)*minItemSize)
		if size > c.room {
			return errTooManyReplies
		}
		c.room -= size
		c.groups[key] = &answer.Group[T]{Answer: value}
	}
	c.groups[key].Hosts = append(c.groups[key].Hosts, host)
	return nil
}

func (c *collector[T]) fail(host string, err error) {
	message := fmt.Sprintf("%.*s", maxErrorText, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.errors[message] = append(c.errors[message], host)
}

// set is called once all hosts have ended.
func (c *collector[T]) set() answer.Set[T] {
	set := answer.Set[T]{Errors: c.errors}
	for _, group := range c.groups {
		slices.SortFunc(group.Hosts, text.CompareNames)
		set.Groups = append(set.Groups, *group)
	}
	slices.SortFunc(set.Groups, func(a, b answer.Group[T]) int { return text.CompareNames(a.Hosts[0], b.Hosts[0]) })
	return set
}
