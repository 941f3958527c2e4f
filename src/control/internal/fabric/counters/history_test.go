package counters

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// feed gives a History the values of one counter, a minute apart, and returns whether each raised an alarm.
// A negative value is a counter that could not be read.
func feed(counter string, uptime time.Duration, values ...int64) (raised []bool) {
	var h History
	for i, value := range values {
		s := Sample{At: time.Unix(int64(60*i), 0), Counts: map[string]uint64{}}
		if value >= 0 {
			s.Counts[counter] = uint64(value)
		}
		raised = append(raised, len(h.Add(s, uptime)) > 0)
	}
	return raised
}

const year = 365 * 24 * time.Hour

func TestEachThresholdFiresOnItsIncreaseAlone(t *testing.T) {
	for _, threshold := range Thresholds {
		t.Run(threshold.Counter, func(t *testing.T) {
			allowed := int64(threshold.allowed(max(threshold.Per, time.Minute)))
			const old = 9
			for name, c := range map[string]struct {
				values []int64
				want   bool
			}{
				"an old total":      {[]int64{old, old, old}, false},
				"up to the limit":   {[]int64{old, old + allowed}, false},
				"past the limit":    {[]int64{old, old + allowed + 1}, true},
				"a reset":           {[]int64{old, old - 1, old - 1}, false},
				"past it afterward": {[]int64{old, 0, allowed + 1}, true},
				"missing":           {[]int64{-1, -1}, false},
				"missing at first":  {[]int64{-1, 1 << 20, 1 << 20}, false},
				"missing meanwhile": {[]int64{0, -1, 1 << 20}, false},
				"at its maximum":    {[]int64{1<<32 - 1, 1<<32 - 1}, false},
			} {
				if raised := feed(threshold.Counter, year, c.values...); raised[len(raised)-1] != c.want {
					t.Errorf("%s: %v gives %v", name, c.values, raised)
				}
			}
		})
	}
}

func TestATotalIsSetAgainstTheUptime(t *testing.T) {
	for name, c := range map[string]struct {
		counter string
		total   int64
		uptime  time.Duration
		want    bool
	}{
		"resets at boot":          {"carrier_changes", 5, time.Minute, false},
		"ten flaps in a day":      {"carrier_changes", 22, 24 * time.Hour, true},
		"ten flaps in a year":     {"carrier_changes", 22, year, false},
		"symbol errors in a day":  {"symbol_error", 9000, 24 * time.Hour, true},
		"symbol errors in a year": {"symbol_error", 9000, year, false},
		"stuck at its maximum":    {"symbol_error", 65535, time.Hour, false},
		"an unknown uptime":       {"symbol_error", 9000, 0, false},
	} {
		if got := feed(c.counter, c.uptime, c.total)[0]; got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnAlarmEndsHoldAfterTheLastRise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		threshold := rapid.SampledFrom(Thresholds).Draw(t, "threshold")
		values := []int64{0}
		for range rapid.IntRange(1, 80).Draw(t, "bad minutes") {
			values = append(values, values[len(values)-1]+10000)
		}
		settled := len(values) - 1
		for range 15 {
			values = append(values, values[settled])
		}
		for minute, raised := range feed(threshold.Counter, year, values...) {
			if want := minute > 0 && minute < settled+int(hold.Minutes()); raised != want {
				t.Fatalf("minute %d, settled at %d: raised is %v", minute, settled, raised)
			}
		}
	})
}

func TestALinkThatComesUpHasNotFlapped(t *testing.T) {
	var h History
	flapsAt := func(changes, losses string) uint64 {
		root := files(map[string]string{
			"sys/class/net/ib0/carrier_changes": changes, "sys/class/net/ib0/carrier_down_count": losses,
		})
		h.Add(Read(root, "ib0", port, time.Now()), year)
		return h.Flaps()
	}
	got := []uint64{flapsAt("1", "1"), flapsAt("2", "1"), flapsAt("3", "2"), flapsAt("4", "2")}
	if want := []uint64{0, 0, 1, 1}; !slices.Equal(got, want) {
		t.Errorf("down, up, down and up give %v flaps, want %v", got, want)
	}
}

func TestOneFlapIsAllowedWhateverStateALinkBeganIn(t *testing.T) {
	for name, c := range map[string]struct {
		changes, losses uint64
		want            bool
	}{
		"up, and one flap":         {2, 1, false},
		"down, up and one flap":    {3, 1, false},
		"up, one flap and down":    {3, 2, true},
		"down, up and two flaps":   {5, 2, true},
		"losses that go uncounted": {6, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			first := Sample{time.Unix(0, 0), map[string]uint64{carrierChanges: 1, carrierLosses: 1}}
			last := Sample{time.Unix(9, 0), map[string]uint64{carrierChanges: 1 + c.changes, carrierLosses: 1 + c.losses}}
			var h History
			h.Add(first, year)
			watched, tested := h.Add(last, year) != nil, Between(first, last).Judge() != nil
			if watched != c.want || tested != c.want {
				t.Errorf("a server says %v, and a test %v", watched, tested)
			}
		})
	}
}

func FuzzUptime(f *testing.F) {
	f.Add("350735.47 234388.90")
	f.Fuzz(func(t *testing.T, text string) {
		if uptime := Uptime(files(map[string]string{"proc/uptime": text})); uptime < 0 {
			t.Error(uptime)
		}
	})
}
