package ofi

import (
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// A receiver closes while a burst's requests wait in rxm's own queue. The library needs a process
// of its own, where malloc spoils freed memory so that a use of it crashes.
func TestClosingInMidBurst(t *testing.T) {
	if os.Getenv("MALLOC_PERTURB_") == "" {
		testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
			libs.Tool(t, "fi_info")
			self, _ := os.Executable()
			testbed.Local(t).With(append(libs.Env(), "MALLOC_PERTURB_=165")...).Must(t, self, "-test.run=^TestClosingInMidBurst$")
		})
		return
	}
	const size, count = 1 << 20, 64
	memory := make([]byte, size*count)
	var ends [2]*Endpoint
	for i := range ends {
		var err error
		if ends[i], err = Open("tcp;ofi_rxm", "lo", netip.MustParseAddrPort("127.0.0.1:0"), memory); err != nil {
			t.Fatal(err)
		}
	}
	from, to := ends[0], ends[1]
	if from.Connect(t.Context(), to.address, 1, true) != nil || to.Connect(t.Context(), from.address, 1, false) != nil {
		t.Fatal("no connection")
	}
	from.Send(memory[:8])
	to.Receive(memory[8:16])
	for len(from.operations)+len(to.operations) > 0 {
		from.Tidy()
		to.Tidy()
	}
	for payload := range slices.Chunk(memory, size) {
		from.Send(payload)
		to.Receive(payload)
	}
	to.Tidy()
	from.Tidy()
	time.Sleep(50 * time.Millisecond)
	to.Tidy()
	if err := to.Disconnect(); err != nil {
		t.Fatal(err)
	}
}
