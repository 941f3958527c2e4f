package provider

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Parse reads a provider's name. Case and spaces do not matter. The problem is
// CodeUnknown for a name that means nothing, and CodeUnsupported for one that
// DAOS knows and Railyard cannot run.
func Parse(written string) (Provider, *finding.Finding) {
	name := normalize(written)
	if p, ok := lookup(cmp.Or(synonyms[name], name)); ok {
		return p, nil
	}
	parts := strings.Split(name, ",")
	const instead = "pick one that `daos_server network scan -p all` lists, such as ofi+tcp;ofi_rxm or ucx+rc"
	switch {
	case slices.Contains(retired, name):
		return Provider{}, new(finding.New(finding.Error, CodeUnsupported,
			"provider %s is retired: DAOS and libfabric have dropped it", name).
			WithFix(instead))
	case slices.Contains(foreign, name):
		return Provider{}, new(finding.New(finding.Error, CodeUnsupported,
			"provider %s is outside the two network components, ib and tcp", name).
			WithFix(instead))
	case len(parts) > 1 && strings.Count(name, "+") == 1 && strings.HasPrefix(name, "ucx+"):
		return combine(name)
	case len(parts) > 1:
		for _, part := range parts {
			if _, bad := Parse(part); bad != nil && bad.Code == CodeUnknown {
				return Provider{}, bad
			}
		}
		return Provider{}, new(finding.New(finding.Error, CodeUnsupported,
			"provider %s is a list of several providers, and a system has one", name).
			WithFix("keep the first: provider: %s", parts[0]))
	case name == "all":
		return Provider{}, new(finding.New(finding.Error, CodeUnknown,
			`"all" is a scan filter, not a provider`).
			WithFix("provider: ucx+all"))
	}
	return Provider{}, unknown(name)
}

// ParseFilter reads the argument of -p, where "all" is every provider.
func ParseFilter(written string) ([]Provider, *finding.Finding) {
	if normalize(written) == "all" {
		return All(), nil
	}
	p, bad := Parse(written)
	return []Provider{p}, bad
}

func normalize(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "")) }

// combine reads several UCX transports, as in ucx+rc,ud. Their order does not matter.
func combine(name string) (Provider, *finding.Finding) {
	words := strings.Split(strings.TrimPrefix(name, "ucx+"), ",")
	slices.Sort(words)
	words = slices.Compact(words)
	if len(words) == 1 {
		return Parse("ucx+" + words[0])
	}
	combined := Provider{Name: "ucx+" + strings.Join(words, ","), Component: IB}
	for _, word := range words {
		p, bad := Parse("ucx+" + word)
		if bad != nil {
			return Provider{}, bad
		}
		if p.Component != IB {
			return Provider{}, new(finding.New(finding.Error, CodeUnsupported,
				"provider %s mixes RDMA with tcp, so traffic could fall back to tcp unseen", name).
				WithFix("provider: ucx+all picks one of them for each interface"))
		}
		if p.uses == nil { // ucx+ib holds all the others
			return p, nil
		}
		combined.EFAOnly = combined.EFAOnly || p.EFAOnly
		combined.uses = append(combined.uses, p.uses...)
		combined.helpers = append(combined.helpers, p.helpers...)
	}
	return combined, nil
}

func unknown(name string) *finding.Finding {
	var names []string
	for _, p := range table {
		names = append(names, p.Name)
	}
	names = append(names, slices.Sorted(maps.Keys(synonyms))...)
	bad := finding.New(finding.Error, CodeUnknown, "unknown provider %.80q", name)
	for _, guess := range []string{"ofi+" + name, "ucx+" + name} { // the library is often left out
		if slices.Contains(names, guess) {
			return new(bad.WithFix("did you mean %s?", guess))
		}
	}
	if guess, ok := text.Closest(name, names); ok {
		return new(bad.WithFix("did you mean %s?", guess))
	}
	return new(bad.WithFix("`daos_server network scan -p all` lists this host's providers"))
}

// Allows reports whether a value of UCX_TLS leaves f a transport that carries data and can connect.
func (f Fabric) Allows(tls string) bool {
	list, negated := strings.CutPrefix(tls, "^")
	var named, connecting []string
	for word := range strings.SplitSeq(list, ",") {
		word, helper := strings.CutSuffix(strings.TrimPrefix(word, `\`), ":aux")
		row, known := lookup("ucx+" + word)
		members := slices.Concat(row.uses...)
		if known && row.uses == nil && cmp.Or(row.Component, f.Component) == f.Component {
			members = f.Transports
		}
		connecting = append(connecting, members...)
		if !slices.Contains(members, word) {
			connecting = append(connecting, row.helpers...) // an alias brings them along
		}
		if !helper {
			named = append(named, members...)
		}
	}
	return slices.ContainsFunc(f.Transports, func(transport string) bool {
		carries := f.Provider.uses == nil || slices.Contains(slices.Concat(f.Provider.uses...), transport)
		connects := negated || !strings.HasPrefix(transport, "rc_") || overlap(connecting, []string{"ud_mlx5", "ud_verbs"})
		return carries && connects && slices.Contains(named, transport) != negated
	})
}

// MayAllow reports whether a value of UCX_TLS could leave p a transport on any host.
func (p Provider) MayAllow(tls string) bool {
	return slices.ContainsFunc(table, func(row Provider) bool {
		if row.Library() != UCX || cmp.Or(p.Component, row.Component) != row.Component {
			return false
		}
		transports := append(slices.Concat(row.uses...), row.helpers...)
		return Fabric{Provider: p, Component: row.Component, Transports: transports}.Allows(tls)
	})
}
