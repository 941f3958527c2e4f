package client

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// maxErrorText keeps one host's error from filling the screen.
const maxErrorText = 2000

type digest [sha256.Size]byte

// folder keeps each distinct reply once.
type folder[R proto.Message] struct {
	tidy    func(R) error
	mu      sync.Mutex
	byBytes map[digest]*kept[R] // as sent, and in canonical form
	groups  []*kept[R]
	heavy   []*kept[R] // those past the allowance that are still held, lightest first
	errors  map[string][]string
}

type kept[R proto.Message] struct {
	Group[R]
	key     digest
	excess  int // of its weight over the allowance
	dropped bool
}

func newFolder[R proto.Message](tidy func(R) error) *folder[R] {
	return &folder[R]{tidy: tidy, byBytes: map[digest]*kept[R]{}, errors: map[string][]string{}}
}

func (f *folder[R]) fail(address string, err error) {
	text := fmt.Sprintf("%.*s", maxErrorText, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.errors[text] = append(f.errors[text], address)
}

func (f *folder[R]) add(address string, reply rawReply) (err error) {
	sent := sha256.Sum256(reply)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byBytes[sent] == nil {
		if f.byBytes[sent], err = f.group(reply); err != nil {
			return err
		}
	}
	f.byBytes[sent].Hosts = append(f.byBytes[sent].Hosts, address)
	return nil
}

func (f *folder[R]) group(data []byte) (*kept[R], error) {
	var reply R
	reply = reply.ProtoReflect().Type().New().Interface().(R)
	excess, err := decode(data, reply)
	if err != nil {
		return nil, err
	}
	if f.tidy != nil {
		if err := f.tidy(reply); err != nil {
			return nil, err
		}
	}
	canonical, err := proto.MarshalOptions{Deterministic: true}.Marshal(reply)
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(canonical)
	if f.byBytes[key] == nil {
		group := &kept[R]{Group: Group[R]{Reply: reply}, key: key, excess: excess}
		f.byBytes[key], f.groups = group, append(f.groups, group)
		if excess > 0 {
			f.shed(group)
		}
	}
	return f.byBytes[key], nil
}

// shed drops the heaviest replies until the rest fit. Which those are does not depend on the order of arrival.
func (f *folder[R]) shed(added *kept[R]) {
	f.heavy = append(f.heavy, added)
	slices.SortFunc(f.heavy, func(a, b *kept[R]) int { return cmp.Or(a.excess-b.excess, bytes.Compare(a.key[:], b.key[:])) })
	total := 0
	f.heavy = slices.DeleteFunc(f.heavy, func(group *kept[R]) bool {
		if total += group.excess; total > sharedWeight {
			var none R
			group.Reply, group.dropped = none, true
		}
		return group.dropped
	})
}

func (f *folder[R]) replies() Replies[R] {
	r := Replies[R]{Errors: f.errors}
	for _, g := range f.groups {
		if g.dropped {
			r.Errors[errTooHeavy.Error()] = append(r.Errors[errTooHeavy.Error()], g.Hosts...)
			continue
		}
		slices.SortFunc(g.Hosts, text.CompareNames)
		r.Groups = append(r.Groups, g.Group)
	}
	slices.SortFunc(r.Groups, func(a, b Group[R]) int { return text.CompareNames(a.Hosts[0], b.Hosts[0]) })
	return r
}
