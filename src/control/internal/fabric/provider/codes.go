package provider

import "github.com/railyard-hpc/railyard/src/control/internal/finding"

// Why a provider or a device cannot be used.
const (
	CodeUnknown          finding.Code = "provider-unknown"
	CodeUnsupported      finding.Code = "provider-unsupported"
	CodeUnavailable      finding.Code = "provider-unavailable"
	CodeNoInterface      finding.Code = "interface-unknown"
	CodeBadName          finding.Code = "interface-name"
	CodeUnused           finding.Code = "interface-unused"
	CodeMember           finding.Code = "interface-is-member"
	CodeLinkDown         finding.Code = "link-down"
	CodeNoCarrier        finding.Code = "no-carrier"
	CodeNoAddress        finding.Code = "no-address"
	CodePortDown         finding.Code = "port-down"
	CodeNoSubnetManager  finding.Code = "no-subnet-manager"
	CodeGID              finding.Code = "gid-unusable"
	CodePKey             finding.Code = "pkey-missing"
	CodePKeyLimited      finding.Code = "pkey-limited"
	CodeRDMACM           finding.Code = "rdma-cm-missing"
	CodeDeviceNode       finding.Code = "device-node"
	CodeLibraryMissing   finding.Code = "library-missing"
	CodeLibraryFailed    finding.Code = "library-failed"
	CodeLibraryLacksPart finding.Code = "library-lacks-component"
	CodeLibraryBlind     finding.Code = "library-misses-device"
)

// Transient reports whether a problem is one that a booting host grows out of.
func Transient(code finding.Code) bool {
	switch code {
	case CodeLinkDown, CodeNoCarrier, CodeNoAddress, CodePortDown, CodeNoSubnetManager, CodeGID, CodePKey:
		return true
	}
	return false
}
