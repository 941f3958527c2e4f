package attach

import "github.com/railyard-hpc/railyard/src/control/internal/finding"

// Verdict says whether a host can be a client of a system.
type Verdict struct {
	System    string       `json:"system"`
	Provider  string       `json:"provider,omitempty"`
	Interface string       `json:"interface,omitempty"` // that the checking process itself would get
	Devices   []string     `json:"devices,omitempty"`
	Unjudged  []string     `json:"not_judged,omitempty"`
	Findings  finding.List `json:"findings"`
	Ignored   int          `json:"ignored,omitempty"` // findings that were acknowledged, and so are not among them
}

// Ignore acknowledges the warnings and infos with these codes.
func (v *Verdict) Ignore(codes []finding.Code) {
	kept := v.Findings.Without(codes)
	v.Ignored += len(v.Findings) - len(kept)
	v.Findings = kept
}
