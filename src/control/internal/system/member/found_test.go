package member

import (
	"errors"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

func TestWhenANewSystemMayBegin(t *testing.T) {
	ids := []string{"a", "b", "c"}
	peer := func(addr string, status state.PeerStatus) answer {
		status.Listed, status.Entry = ids, addr
		return answer{addr: addr, PeerStatus: status}
	}
	down := answer{addr: "c", err: errors.New("refused")}
	empty := peer("b", state.PeerStatus{})
	otherList := answer{addr: "b", PeerStatus: state.PeerStatus{Listed: []string{"a", "b"}, Entry: "b"}}
	oldRelease := answer{addr: "c", err: rpc.CheckProtocol(0, "", "")}
	full := state.PeerStatus{SystemID: "full", Established: true}
	begun := state.PeerStatus{SystemID: "begun", LastIndex: 1}
	elected := state.PeerStatus{SystemID: "elected", LastIndex: 3}
	for name, c := range map[string]struct {
		own     string
		answers []answer
		want    string // "new", the id of a system, or empty to wait
	}{
		"a majority without state":   {"a", []answer{empty, down}, "new"},
		"another draws the id":       {"c", []answer{empty}, ""},
		"no majority":                {"a", []answer{down}, ""},
		"the other has another list": {"a", []answer{otherList, down}, ""},
		"one has a record":           {"a", []answer{empty, peer("c", full)}, ""},
		"one has only record.held":   {"a", []answer{empty, peer("c", state.PeerStatus{Established: true})}, ""},
		"one is of the last release": {"a", []answer{empty, oldRelease}, ""},
		"one has just begun":         {"a", []answer{peer("b", begun), down}, "begun"},
		"two have begun":             {"a", []answer{peer("b", begun), peer("c", elected)}, "elected"},
		"one has begun, one is full": {"a", []answer{peer("b", begun), peer("c", full)}, ""},
	} {
		got := chooseSystem(ids, c.own, c.answers)
		if len(got) == 36 {
			got = "new"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
