package security

import (
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeExpiring marks a certificate that will soon end.
const CodeExpiring finding.Code = "certificate-expiring"

const expiryWarning = 30 * 24 * time.Hour

// Check finds a certificate that has ended or soon will, and files that have changed into ones that cannot be used.
func (id *Identity) Check(now time.Time) finding.List {
	if id == nil {
		return nil
	}
	var findings finding.List
	const renew = "renew it as docs/reference/security.md describes; no restart is needed"
	switch expiry := id.Expiry(); {
	case now.After(expiry):
		return finding.List{
			problem("%s or its authority %v: it ended on %s", id.files.Cert, ErrExpired, formatTime(expiry)).WithFix(renew),
		}
	case expiry.Sub(now) < expiryWarning:
		findings.Add(finding.New(finding.Warning, CodeExpiring, "%s or its authority expires on %s",
			id.files.Cert, formatTime(expiry)).WithFix(renew))
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	findings.AddError(id.refused) // the server still runs on the files before, but would not start again
	return findings
}
