package check

import (
	"fmt"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// What a link's counters can show.
const (
	codeFlapping  finding.Code = "link-flapping"
	CodeErrors    finding.Code = "link-errors"
	codeSaturated finding.Code = "counter-saturated"
)

// Link is what has counters: an interface, or else an RDMA port.
type Link struct {
	Interface string
	Port      host.PortID
}

func (l Link) String() string { return l.Interface + l.Port.String() }

// inspection is a command that shows the link's counters, with what to look at.
func (l Link) inspection() string {
	command := "ethtool -S " + text.Shell(l.Interface)
	if l.Interface == "" {
		command = fmt.Sprintf("grep -r . /sys/class/infiniband/%s/ports/%d/*counters", text.Shell(l.Port.Device),
			l.Port.Number)
	}
	return command + "  # reseat or replace the cable or transceiver, and check the switch port"
}

// Counters gives at most one finding for a link's flaps, one for its errors, and one for counters that are stuck.
func Counters(link Link, sample counters.Sample, alarms []counters.Alarm) finding.List {
	var flaps, errs []counters.Alarm
	for _, alarm := range alarms {
		if alarm.Kind == counters.Flaps {
			flaps = append(flaps, alarm)
		} else {
			errs = append(errs, alarm)
		}
	}
	var findings finding.List
	if flaps != nil {
		findings.Add(describeAlarms(codeFlapping, link, "has been losing its link", flaps))
	}
	if errs != nil {
		findings.Add(describeAlarms(CodeErrors, link, "has errors", errs))
	}
	var stuck []string
	for _, t := range counters.Thresholds {
		if counters.Saturated(t, sample.Counts[t.Counter]) {
			stuck = append(stuck, t.Counter)
		}
	}
	if stuck != nil && link.Interface == "" {
		f := finding.New(finding.Info, codeSaturated, "%s cannot be judged on %s: it is stuck at its maximum", list(stuck),
			link)
		findings.Add(f.WithFix("perfquery -R -C %s -P %d  # resets the port's counters", text.Shell(link.Port.Device),
			link.Port.Number))
	}
	return findings
}

func describeAlarms(code finding.Code, link Link, what string, alarms []counters.Alarm) finding.Finding {
	severity := finding.Warning
	var rises []string
	for _, alarm := range alarms {
		within := max(alarm.Within.Round(time.Second), time.Second)
		if alarm.SinceBoot {
			rises = append(rises, fmt.Sprintf("%s is %d after an uptime of %v", alarm.Counter, alarm.Rise, within))
			continue
		}
		rises = append(rises, fmt.Sprintf("%s within %v", alarm.Excess, within))
		if alarm.Fatal {
			severity = finding.Error
		}
	}
	f := finding.New(severity, code, "%s %s: %s", link, what, strings.Join(rises, ", "))
	f.Interface = link.String()
	return f.WithFix("%s", link.inspection())
}
