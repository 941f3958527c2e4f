package client

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/host"
)

// maxErrorText keeps one host's error from filling the screen.
const maxErrorText = 2000

// rawCodec leaves a reply undecoded: most hosts send the same bytes, which are then decoded once.
type rawCodec struct{}

type rawReply []byte

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(request any) ([]byte, error) { return proto.Marshal(request.(proto.Message)) }

func (rawCodec) Unmarshal(data []byte, reply any) error {
	*reply.(*rawReply) = data
	return nil
}

type digest [sha256.Size]byte

type folder[R proto.Message] struct {
	tidy    func(R) error
	mu      sync.Mutex
	byBytes map[digest]*Group[R] // as sent, and in canonical form
	groups  []*Group[R]
	errors  map[string][]string
}

func (f *folder[R]) add(address string, reply rawReply, err error) {
	sent := sha256.Sum256(reply)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && f.byBytes[sent] == nil {
		f.byBytes[sent], err = f.group(reply)
	}
	if err != nil {
		text := fmt.Sprintf("%.*s", maxErrorText, err)
		f.errors[text] = append(f.errors[text], address)
		return
	}
	f.byBytes[sent].Hosts = append(f.byBytes[sent].Hosts, address)
}

func (f *folder[R]) group(data []byte) (*Group[R], error) {
	var reply R
	reply = reply.ProtoReflect().Type().New().Interface().(R)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, reply); err != nil {
		return nil, errors.New("the reply cannot be decoded; check that the port is daos_server's")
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
		f.byBytes[key] = &Group[R]{Reply: reply}
		f.groups = append(f.groups, f.byBytes[key])
	}
	return f.byBytes[key], nil
}

func (f *folder[R]) replies() Replies[R] {
	r := Replies[R]{Errors: f.errors}
	for _, g := range f.groups {
		slices.SortFunc(g.Hosts, host.CompareNames)
		r.Groups = append(r.Groups, *g)
	}
	slices.SortFunc(r.Groups, func(a, b Group[R]) int { return host.CompareNames(a.Hosts[0], b.Hosts[0]) })
	return r
}
