package provider

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Omission is something that a scan left out.
type Omission struct{ Subject, Reason string }

// Scan resolves each provider on each link but loopback.
func (h *Host) Scan(providers []Provider, options Options) []Fabric {
	var fabrics []Fabric
	for _, p := range providers {
		if h.LibraryProblem(p.Library()) != nil {
			continue
		}
		for _, link := range h.Candidates {
			if link.Class == host.ClassLoopback || p.Component == IB && link.Port.Device == "" {
				continue
			}
			if f, bad := h.Resolve(p, link, options); bad == nil {
				fabrics = append(fabrics, f)
			}
		}
	}
	return fabrics
}

// Failures lists the installed libraries that gave no answer, which even a short scan must not hide.
func (h *Host) Failures(providers []Provider) []Omission {
	var failed grouped
	for _, p := range providers {
		if bad := h.LibraryProblem(p.Library()); bad != nil && bad.Code == CodeLibraryFailed {
			failed.add(bad.Error(), string(p.Library())+"+*")
		}
	}
	return failed.appendTo(nil, "")
}

// Omissions gives the reason for every library, device, provider and rail that Scan left out.
func (h *Host) Omissions(providers []Provider, options Options) []Omission {
	var omissions []Omission
	var missing grouped
	providers = slices.DeleteFunc(slices.Clone(providers), func(p Provider) bool {
		bad := h.LibraryProblem(p.Library())
		if bad != nil {
			missing.add(bad.Error(), string(p.Library())+"+*")
		}
		return bad != nil
	})
	omissions = missing.appendTo(omissions, "")
	for _, link := range h.Candidates {
		if link.Class != host.ClassLoopback {
			omissions = append(omissions, h.linkOmissions(link, providers, options)...)
		}
	}
	for _, device := range h.Portless {
		omissions = append(omissions, Omission{device, "the RDMA device has no port that carries data"})
	}
	return omissions
}

func (h *Host) linkOmissions(link host.Interface, providers []Provider, options Options) []Omission {
	var refused, rails grouped
	var multirail bool
	for _, p := range providers {
		switch f, bad := h.Resolve(p, link, options); {
		case bad != nil && p.Component == IB && link.Port.Device == "" && len(providers) > 1:
			refused.add(reason(bad, p), "RDMA providers")
		case bad != nil:
			refused.add(reason(bad, p), p.Name)
		case f.Multirail() && !multirail:
			multirail = true
			h.JudgeRails(f, options, func(port *host.Port, misfit Misfit) {
				if misfit != "" {
					rails.add(string(misfit), port.ID.String())
				}
			})
		}
	}
	return rails.appendTo(refused.appendTo(nil, link.Name+": "), link.Name+": rail ")
}

// reason drops what would keep providers with one cause from sharing a line.
func reason(bad *finding.Finding, p Provider) string {
	if bad.Code == CodeUnavailable && p.Component == IB {
		return strings.TrimSuffix(bad.Message, ", so not "+p.Name)
	}
	return bad.Error()
}

// grouped gathers subjects under their reasons, in the order of arrival.
type grouped []struct {
	reason   string
	subjects []string
}

func (g *grouped) add(reason, subject string) {
	for i := range *g {
		if group := &(*g)[i]; group.reason == reason {
			group.subjects = append(group.subjects, subject)
			return
		}
	}
	*g = append(*g, grouped{{reason, []string{subject}}}...)
}

func (g grouped) appendTo(omissions []Omission, prefix string) []Omission {
	for _, group := range g {
		omissions = append(omissions, Omission{prefix + strings.Join(slices.Compact(group.subjects), " "), group.reason})
	}
	return omissions
}

// WhyNone explains a scan for p that found nothing, by the links that came closest.
func (h *Host) WhyNone(p Provider, options Options) *finding.Finding {
	if bad := h.LibraryProblem(p.Library()); bad != nil {
		return new(finding.New(finding.Error, bad.Code,
			"no interface offers %s: %s", p.Name, bad.Message).
			WithFix("%s", bad.Fix))
	}
	var causes finding.List
	for _, link := range h.Candidates {
		plainNIC := link.Port.Device == "" && link.Class != host.ClassInfiniBand
		if link.Class == host.ClassLoopback || p.Component == IB && plainNIC {
			continue
		}
		if _, bad := h.Resolve(p, link, options); bad != nil && len(causes) < 64 {
			causes.Add(*bad)
		}
	}
	if len(causes) == 0 {
		lack := "interface but loopback"
		if p.Component == IB {
			lack = "RDMA device"
		}
		return new(finding.New(finding.Error, CodeUnavailable,
			"no interface offers %s: this host has no %s", p.Name, lack).
			WithFix("`network scan -p all` lists what it has"))
	}
	// A link that is down is seldom the one that was meant.
	if i := slices.IndexFunc(causes, func(f finding.Finding) bool { return !Transient(f.Code) }); i > 0 {
		causes[0], causes[i] = causes[i], causes[0]
	}
	bad := finding.New(finding.Error, causes[0].Code, "no interface offers %s: %s", p.Name, causes[0].Message)
	for _, other := range causes[1:min(len(causes), 4)] {
		bad.Message += "; " + other.Message
	}
	return new(bad.WithFix("%s", causes[0].Fix))
}
