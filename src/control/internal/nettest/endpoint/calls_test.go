package endpoint

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	railyardv1 "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// worker counts its endpoints by the peer's address, as UCX does.
type worker struct {
	address   []byte
	calls     calls
	endpoints map[string]uint32
}

func TestEnginesConnectInStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		starts := 0
		fresh := func() worker {
			starts++
			return worker{fmt.Append(nil, starts), calls{}, map[string]uint32{}}
		}
		ends := [2]worker{fresh(), fresh()}
		for _, event := range rapid.SliceOf(rapid.SampledFrom([]string{"both", "called off", "0", "1", "restart 0", "restart 1"})).Draw(t, "events") {
			told := [2]*railyardv1.Calls{ends[0].calls[1], ends[1].calls[0]}
			for i, w := range ends {
				switch peer := ends[1-i].address; event {
				case fmt.Sprint("restart ", i):
					ends[i] = fresh()
				case "both", "called off", fmt.Sprint(i):
					meeting := &railyardv1.Meeting{PeerRank: uint32(1 - i), PeerAddress: peer, PeerCalls: told[1-i]}
					w.calls.add(meeting, &railyardv1.DescribeResponse{FullAddress: []byte("full"), NetAddress: w.address}, func() bool {
						if event == "called off" && rapid.Bool().Draw(t, "by now") {
							return false
						}
						w.endpoints[string(peer)]++
						return true
					})
					w.endpoints[string(peer)]++
				}
			}
			if a, b := ends[0].endpoints[string(ends[1].address)], ends[1].endpoints[string(ends[0].address)]; event == "both" && a != b {
				t.Fatalf("endpoint %d meets endpoint %d", a, b)
			}
		}
	})
}
