package endpoint

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestARailThatSentNothingIsNoCarrier(t *testing.T) {
	read := func(first, second string) sentPackets {
		return readSentPackets(fstest.MapFS{
			"mlx5_0/ports/1/counters/port_xmit_packets": {Data: []byte(first + "\n")},
			"rxe1/ports/1/hw_counters/sent_pkts":        {Data: []byte(second + "\n")},
		}, "mlx5_0:1,rxe1:1,eth0")
	}
	lanes := []string{"rc_mlx5/mlx5_0:1", "rc_verbs/rxe1:1"}
	for name, test := range map[string]struct {
		after sentPackets
		want  []string
	}{
		"both":            {read("600", "600"), lanes},
		"only connected":  {read("1100", "110"), lanes[:1]},
		"unreadable":      {read("1100", "N/A"), lanes},
		"neither counted": {read("100", "100"), lanes},
	} {
		if got := carriers(lanes, read("100", "100"), test.after, 1000); !slices.Equal(got, test.want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}
