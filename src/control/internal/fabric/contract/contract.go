// Package contract holds the transport settings that every engine and client
// of a system must share.
package contract

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// Field names a shared setting. A field in upper case is an environment
// variable that clients need with the same value.
type Field string

// The fields that other packages read. The plan declares the rest.
const (
	Provider      Field = "provider"
	Component     Field = "component"
	LinkLayer     Field = "link_layer" // "Ethernet", "InfiniBand", "EFA" or "Loopback"
	AddressFamily Field = "address_family"
	RoCEVersion   Field = "roce_version"
	PKey          Field = "pkey"
	UCXPKey       Field = "UCX_IB_PKEY"
	UCXClass      Field = "UCX_IB_TRAFFIC_CLASS" // the class that UCX gives its packets
	HostClass     Field = "traffic_class"        // the class that the host gives packets, where that is another
	Timeout       Field = "CRT_TIMEOUT"
	SRX           Field = "FI_OFI_RXM_USE_SRX"
	AuthKey       Field = "auth_key" // a Digest, never the key
)

// UCXDefaultClass is the traffic class that UCX gives packets on RoCE v2 unless it is told another.
const UCXDefaultClass = "106"

// ProviderName is the name under which engines and clients get p. DAOS reads a comma as the start of a second
// provider, so of several UCX transports it is the first. UCX_TLS holds them all.
func ProviderName(p provider.Provider) string {
	name, _, _ := strings.Cut(p.Name, ",")
	return name
}

// ReadBy is false for a variable of a library, or of a layer of one, that p does not use.
func (f Field) ReadBy(p provider.Provider) bool {
	name := string(f)
	switch {
	case strings.HasPrefix(name, "FI_OFI_RXM_"):
		return p.RXM()
	case strings.HasPrefix(name, "FI_"), strings.HasPrefix(name, "NA_OFI_"):
		return p.Library() == provider.Libfabric
	case strings.HasPrefix(name, "UCX_"):
		return p.Library() == provider.UCX
	}
	return true
}

// Observed reports whether the field is read from the host. If the contract
// of a captured host lacks such a field, its value is unknown, not a default.
func (f Field) Observed() bool {
	return f == LinkLayer || f == AddressFamily || f == RoCEVersion || f == PKey
}

// Contract is the value of each shared setting. A variable at its library's default is absent,
// so a release that adds a field still agrees with the stored contract of an earlier one.
// The traffic class is the exception, because its default depends on the host.
type Contract map[Field]string

// For returns the fields of c that have a value and that act on the traffic of provider p.
func (c Contract) For(p provider.Provider) Contract {
	acting := Contract{}
	for field, value := range c {
		if value != "" && field.ReadBy(p) {
			acting[field] = value
		}
	}
	return acting
}

// Digest stands in for the auth key of the named system.
func Digest(system, key string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(system))
	return hex.EncodeToString(mac.Sum(nil))
}

// Fields lists the fields of any of the contracts, in name order.
func Fields(contracts ...Contract) []Field {
	all := Contract{}
	for _, c := range contracts {
		maps.Copy(all, c)
	}
	return slices.Sorted(maps.Keys(all))
}

// Show gives a field's value for people. Of the key's digest it shows enough
// to tell two keys apart, and too little to test guesses against.
func (c Contract) Show(f Field) string {
	if value := c[f]; f == AuthKey && value != "" {
		return fmt.Sprintf("digest %.4s", value)
	}
	return cmp.Or(c[f], "unset")
}

// Difference is a field on which two contracts disagree, with both values as Show gives them.
type Difference struct {
	Field        Field
	Ours, Theirs string
}

// Diff compares c with other, field by field.
func (c Contract) Diff(other Contract) []Difference {
	var diffs []Difference
	for _, f := range Fields(c, other) {
		if c[f] != other[f] {
			diffs = append(diffs, Difference{f, c.Show(f), other.Show(f)})
		}
	}
	return diffs
}

// ClientEnv lists, as NAME=value, the variables that clients must share.
// Timeout and SRX are left out: a client hint has fields for them.
func (c Contract) ClientEnv() []string {
	var env []string
	for _, f := range Fields(c) {
		if name := string(f); name == strings.ToUpper(name) && f != Timeout && f != SRX {
			env = append(env, name+"="+c[f])
		}
	}
	// The default partition is absent from the contract, but a client's UCX would take its own first full one.
	if c.usesUCXVerbs() && c[LinkLayer] == string(host.InfiniBand) && c[UCXPKey] == "" {
		env = append(env, string(UCXPKey)+"="+host.DefaultPartition.String())
	}
	return env
}

func (c Contract) usesUCXVerbs() bool {
	return provider.Provider{Name: c[Provider]}.Library() == provider.UCX && c[Component] == string(provider.IB)
}

// Shown is the whole contract as Show gives it.
func (c Contract) Shown() map[string]string {
	shown := make(map[string]string, len(c))
	for f := range c {
		shown[string(f)] = c.Show(f)
	}
	return shown
}
