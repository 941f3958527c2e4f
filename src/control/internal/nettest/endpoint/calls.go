package endpoint

import (
	"bytes"

	railyardv1 "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// calls counts this engine's connections to each peer rank.
//
// UCX pairs the nth endpoint of one worker with the nth of the other. After a meeting
// that only one of them attended, it would pair each new endpoint with a dead one.
type calls map[uint32]*railyardv1.Calls

// add counts a meeting. It first calls skip for each that the peer has attended alone, until that declines.
func (c calls) add(m *railyardv1.Meeting, own *railyardv1.DescribeResponse, skip func() bool) {
	var ours, theirs uint32 // an engine that was restarted has another address, and counts anew
	if last := c[m.PeerRank]; bytes.Equal(last.GetAddress(), m.PeerAddress) {
		ours = last.Count
	}
	if called := m.PeerCalls.GetAddress(); bytes.Equal(called, own.FullAddress) || bytes.Equal(called, own.NetAddress) {
		theirs = m.PeerCalls.Count
	}
	for ours < theirs && skip() {
		ours++
	}
	c[m.PeerRank] = &railyardv1.Calls{Address: m.PeerAddress, Count: ours + 1}
}
