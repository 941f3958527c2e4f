package config

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// sectionKeys lists, by section, the keys that wrong indentation often puts elsewhere.
var sectionKeys = map[string][]string{
	"engines": {
		"pinned_numa_node", "log_mask", "log_file", "env_vars", "env_pass_through", "command", "ready",
		"kind",
	},
	"fabric": {
		"multirail", "rails", "traffic_class", "multithreaded_registration", "efa_unsolicited_write_recv",
		"net_only_addresses", "link_wait", "ignore_findings", "isolated_rails",
	},
	"transport_config": {"allow_insecure", "ca_cert", "cert", "key"},
}

// unknownKey reports a key that the schema lacks, with the likeliest correction. prefix is the section that it is in.
func (d *decoder) unknownKey(e entry, prefix string, schema keys) {
	if len(d.findings) >= maxFindings && d.failed() {
		return
	}
	name := strings.TrimPrefix(e.key, prefix)
	// YAML takes "key:value" without a space for one word. The value may be a secret, so it is not shown.
	if i := strings.IndexAny(name, ":="); i >= 0 {
		d.reject(entry{key: name[:i], at: e.at},
			finding.New(finding.Error, CodeSyntax, "no colon and space follow %.60q", name[:i]).
				WithFix("write `%.60s: value`", name[:i]))
		return
	}
	unknown := finding.New(finding.Error, CodeUnknownKey, "unknown key %.60q", e.key)
	known := schema.namesUnder(prefix)
	guess, found := text.Closest(name, slices.Concat(known, stockOnly, []string{"access_points", "servers"}))
	section := sectionOf(name)
	switch {
	case section == "transport_config": // which every program's config has
		unknown = unknown.WithFix("indent it under %s", section)
	case section != "":
		unknown = unknown.WithFix("indent it under %s in daos_server.yml", section)
	case found && guess != name:
		d.attempted[guess] = true
		unknown = unknown.WithFix("did you mean %s?", guess)
	default:
		unknown = unknown.WithFix("remove it or move it; the keys here are %s", strings.Join(known, ", "))
	}
	d.reject(e, unknown)
}

func sectionOf(name string) string {
	for section, names := range sectionKeys {
		if slices.Contains(names, name) {
			return section
		}
	}
	return ""
}

// namesUnder lists, sorted, the keys and sections that may follow a prefix such as "fabric.".
func (k keys) namesUnder(prefix string) []string {
	var names []string
	for key := range k {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			first, _, _ := strings.Cut(rest, ".")
			names = append(names, first)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
