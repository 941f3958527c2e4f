package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// maxDatagramMTU is the most that IPoIB allows outside connected mode.
const maxDatagramMTU = 4092

// describe words the finding for a host whose value is not the usual one.
func describe(t topic, odd holder, usual norm, report *Report) finding.Finding {
	f := finding.New(finding.Warning, t.code, "%.200s is %.200s", t.name, odd.value)
	if odd.subjects != nil {
		f.Message += " on " + list(odd.subjects)
	}
	var elsewhere []string
	if own := usual.subjects[odd.report]; own != nil {
		elsewhere = append(elsewhere, list(own))
	}
	if usual.hosts > 0 {
		elsewhere = append(elsewhere, text.Count(usual.hosts, "host"))
	} else if elsewhere == nil {
		elsewhere = []string{"interfaces of other hosts"}
	}
	f.Message += fmt.Sprintf(", but %.200s on %s", usual.value, strings.Join(elsewhere, " and on "))

	switch t.code {
	case CodeContract:
		f.Severity = finding.Error
		f.Message += "; hosts that differ in it cannot join one system"
		f.Fix = "daos_server network plan  # on the odd host: it shows where each value comes from"
	case CodeEnv:
		f.Fix = "give it one value in the env_vars of all hosts, or remove it"
	case codeClass:
		f.Message += "; lossless RoCE needs one traffic class"
		f.Fix = classFix(odd, usual.value)
	case codeSystem:
		f.Severity = finding.Error
		f.Message += "; these hosts are in different systems"
		f.Fix = listReplicas
	case CodeMTU:
		explainMTU(&f, t, odd, usual, report)
	case CodeRate:
		f.Fix = odd.forEach("ethtool %s") + "  # or ibstat; check the cable and the switch port"
	case codeFirmware:
		f.Fix = odd.forEach("ibv_devinfo -d %s") + "  # then flash the same firmware everywhere"
	case codeSubnet:
		f.Fix = "ibstat  # on the odd host; check which switch it is cabled to"
	case CodeRails:
		f.Fix = "daos_server network scan -v  # on the odd host: it says why a rail is left out"
	case codeLibrary:
		f.Fix = "ucx_info -v; fi_info --version  # then install the same release everywhere"
		if t == libraryVersion(provider.UCX) && ucxCannotConnect(odd.value, usual.value) {
			f.Severity = finding.Error
			f.Message += "; these two cannot connect through a listener, as DAOS does"
		}
	}
	return f
}

// forEach writes one command for each of the holder's interfaces or devices.
func (h holder) forEach(format string) string {
	var commands []string
	for _, subject := range h.subjects {
		commands = append(commands, fmt.Sprintf(format, text.Shell(subject)))
	}
	return strings.Join(commands, " && ")
}

func explainMTU(f *finding.Finding, t topic, odd holder, usual norm, report *Report) {
	mtu, _ := strconv.Atoi(usual.value) // it comes from another host, and must not become shell
	command := "ip link set dev %[1]s mtu " + strconv.Itoa(mtu)
	if t == ipoibMTU {
		f.Message += fmt.Sprintf("; an MTU above %d needs IPoIB's connected mode", maxDatagramMTU)
		if mtu > maxDatagramMTU {
			command = "echo connected >/sys/class/net/%[1]s/mode && " + command
		}
	} else {
		f.Message += "; unequal MTUs can hang RDMA"
	}
	f.Fix = odd.forEach(command) + keepInConfig
	if i := slices.IndexFunc(odd.subjects, report.manages); i >= 0 {
		f.Fix = managementFix(odd.subjects[i], fmt.Sprintf("set the MTU to %d", mtu))
	}
}

// ucxCannotConnect reports that one version is before 1.14 and the other is 1.22 or later.
func ucxCannotConnect(a, b string) bool {
	older, newer := host.Library{Version: a}, host.Library{Version: b}
	if older.AtLeast(1, 22) {
		older, newer = newer, older
	}
	return !older.AtLeast(1, 14) && newer.AtLeast(1, 22)
}
