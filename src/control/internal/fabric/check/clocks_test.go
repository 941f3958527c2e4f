package check

import (
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

func TestClocks(t *testing.T) {
	asked := time.Unix(1e9, 0)
	// The host reads its clock at the end of a call that takes the given time.
	at := func(name string, ahead, call time.Duration) Report {
		answered := asked.Add(call)
		return Report{Hosts: []string{name}, ClockOffset: MeasureClock(answered.Add(ahead), asked, answered)}
	}
	for name, test := range map[string]struct {
		reports []Report
		want    []string
	}{
		"close enough":     {[]Report{at("a", 0, 0), at("b", 3*time.Second, 0)}, nil},
		"a slow answer":    {[]Report{at("a", 0, 0), at("b", 0, time.Minute), at("c", 0, 0)}, nil},
		"the caller's own": {[]Report{at("a", time.Hour, 0), at("b", time.Hour, 0)}, nil},
		"a capture":        {[]Report{at("a", time.Hour, 0), {Hosts: []string{"b"}}}, nil},
		"one of two": {
			[]Report{at("a", 0, 0), at("b", time.Minute, 0)}, []string{"warning clock-differs b: the clock is 1m0s ahead"},
		},
		"one of three": {
			[]Report{at("a", time.Hour, 0), at("b", 0, 0), at("c", time.Hour, 0)},
			[]string{"warning clock-differs b: the clock is 1h0m0s behind"},
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, Across(test.reports), test.want...) })
	}
}

func TestAHostIgnoresOnlyItsOwnWarnings(t *testing.T) {
	findings := finding.List{
		finding.New(finding.Warning, "map-count", "low").WithFix("raise it"),
		finding.New(finding.Error, "link-down", "down").WithFix("raise it"),
	}
	kept, ignored := Judge([]Report{
		{Hosts: []string{"a"}, Findings: findings, Ignore: []finding.Code{"map-count", "link-down"}},
		{Hosts: []string{"b"}, Findings: findings},
	})
	expect(t, kept, "error link-down a,b: ", "warning map-count b: ")
	if ignored != 1 {
		t.Error(ignored)
	}
}
