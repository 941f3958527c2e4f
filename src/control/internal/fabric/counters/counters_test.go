package counters

import (
	"fmt"
	"testing"
	"testing/fstest"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

const portPath = "sys/class/infiniband/mlx5_0/ports/1/"

var port = host.PortID{Device: "mlx5_0", Number: 1}

func files(contents map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range contents {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestRisesAreJudgedAndTotalsAreNot(t *testing.T) {
	const symbols, carrier = portPath + "counters/symbol_error", "sys/class/net/ib0/carrier_changes"
	for name, c := range map[string]struct {
		file, before, after string
		elapsed             time.Duration
		want                string
	}{
		"old errors":          {symbols, "9000", "9000", time.Second, "[]"},
		"one error":           {symbols, "0", "1", time.Second, "[]"},
		"at the rate":         {symbols, "0", "120", time.Hour, "[]"},
		"above the rate":      {symbols, "5", "15", time.Minute, "[symbol_error rose by 10]"},
		"reset in between":    {symbols, "9000", "7", time.Second, "[]"},
		"unreadable at first": {symbols, "N/A (no PMA)", "9000", time.Second, "[]"},
		"any rise":            {portPath + "counters/link_downed", "3", "4", time.Hour, "[link_downed rose by 1]"},
		"replugged once":      {carrier, "2", "4", time.Second, "[]"},
		"flapping":            {carrier, "2", "6", time.Hour, "[carrier_changes rose by 4]"},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now()
			before := Read(files(map[string]string{c.file: c.before}), "ib0", port, start)
			after := Read(files(map[string]string{c.file: c.after}), "ib0", port, start.Add(c.elapsed))
			if got := fmt.Sprint(Between(before, after).Judge()); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestPortDataCountsUnitsOfFourBytes(t *testing.T) {
	got := PortTraffic(files(map[string]string{
		portPath + "counters/port_xmit_data": "100", portPath + "counters/port_rcv_data": "10",
		portPath + "counters/port_xmit_packets": "7", portPath + "hw_counters/packet_seq_err": "2",
	}), port)
	if want := (Traffic{Sent: 400, Received: 40, Packets: 7, Retransmits: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzCounter(f *testing.F) {
	f.Add("7", "18446744073709551615")
	f.Add("N/A (no PMA)", "-1")
	f.Fuzz(func(t *testing.T, first, last string) {
		read := func(text string) Sample {
			return Read(files(map[string]string{portPath + "counters/link_downed": text}), "", port, time.Time{})
		}
		before, after := read(first), read(last)
		rose := len(before.Counts) == 1 && after.Counts["link_downed"] > before.Counts["link_downed"]
		if excesses := Between(before, after).Judge(); (excesses != nil) != rose {
			t.Errorf("%q and then %q give %v", first, last, excesses)
		}
	})
}
