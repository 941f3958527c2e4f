package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// What can be wrong with a config file, or worth a note.
const (
	CodeUnreadable finding.Code = "config-unreadable"
	CodeSyntax     finding.Code = "config-syntax"
	CodeLimit      finding.Code = "config-limit"
	CodeUnknownKey finding.Code = "config-unknown-key"
	CodeValue      finding.Code = "config-value"
	CodeMissing    finding.Code = "config-missing"
	CodeConflict   finding.Code = "config-conflict"
	CodeIgnored    finding.Code = "config-ignored"
	CodeUnused     finding.Code = "config-unused"
)

// maxFindings keeps the wrong file from filling the screen.
const maxFindings = 200

// stockOnly are the keys of DAOS 2.0 to 2.8 that Railyard accepts at any depth and does not act on.
var stockOnly = strings.Fields(`acceleration allow_numa_imbalance allow_spdk_conf_override allow_thp bdev_auto_faulty
	bdev_busid_range bdev_class bdev_exclude bdev_include bdev_list bdev_number bdev_roles bdev_size bypass_health_chk
	client_user_map control_metadata.device core_dump_filter crt_ctx_share_addr disable_engine_auto_restart disable_hotplug
	disable_hugepages disable_vfio disable_vmd enable_hotplug enable_vmd engine_auto_restart_min_delay fault_cb fault_path
	firmware_helper_log_file first_core helper_log_file hyperthreads modules nr_hugepages nr_xs_helpers rank
	recreate_superblocks scm_class scm_hugepages_disabled scm_list scm_mount scm_size secondary_provider_endpoints
	spdk_iobuf spdk_rpc_server storage support_config system_ram_reserved targets`)

// renamed maps the keys of older DAOS releases to today's.
var renamed = map[string]string{"servers": "engines", "access_points": "mgmt_svc_replicas"}

// entry is a value of a file, flag or variable under its dotted key.
type entry struct {
	key  string
	node *yaml.Node
	at   finding.Position
}

// field decodes an entry into its place in a config.
type field func(*decoder, entry)

// keys is the schema of one mapping, with nested keys dotted.
type keys map[string]field

func join(schemas ...keys) keys {
	all := keys{}
	for _, schema := range schemas {
		maps.Copy(all, schema)
	}
	return all
}

func (k keys) isSection(key string) bool {
	for known := range k {
		if strings.HasPrefix(known, key+".") {
			return true
		}
	}
	return false
}

type decoder struct {
	path     string
	data     []byte
	findings finding.List
	unused   []string
	// attempted holds the keys that were written with a bad value or spelling. They are not also reported as missing.
	attempted map[string]bool
	// overridden holds the keys that a flag or an environment variable sets.
	overridden map[string]bool
}

func (d *decoder) position(n *yaml.Node) finding.Position {
	return finding.Position{Source: d.path, Line: n.Line}
}

// add records a finding, up to maxFindings. Warnings never crowd out the first error.
func (d *decoder) add(f finding.Finding) {
	if len(d.findings) == maxFindings && f.Severity == finding.Error && !d.failed() {
		d.findings = d.findings[1:]
	}
	if len(d.findings) < maxFindings {
		d.findings.Add(f)
	}
}

// reject records what is wrong with an entry, at its position.
func (d *decoder) reject(e entry, f finding.Finding) {
	d.attempted[e.key] = true
	d.add(f.At(e.at))
}

func (d *decoder) failed() bool {
	return slices.ContainsFunc(d.findings, func(f finding.Finding) bool { return f.Severity == finding.Error })
}

// result lists the findings in the order of their lines, and then one note on all unused keys.
func (d *decoder) result() finding.List {
	slices.SortStableFunc(d.findings, func(a, b finding.Finding) int { return a.Position.Line - b.Position.Line })
	if len(d.unused) > 0 {
		slices.Sort(d.unused)
		d.findings.Add(finding.New(finding.Info, CodeUnused,
			"stock DAOS keys that Railyard does not use: %s", strings.Join(slices.Compact(d.unused), ", ")).
			At(finding.Position{Source: d.path}))
	}
	return d.findings
}

// unused is the field of a stock key that does nothing here.
func unused(d *decoder, e entry) { d.unused = append(d.unused, e.key) }

// section decodes a mapping by its schema.
func (d *decoder) section(e entry, schema keys) {
	found := map[string]entry{}
	d.gather(e, "", schema, found)
	for _, key := range slices.Sorted(maps.Keys(found)) {
		schema[key](d, found[key])
	}
}

// gather collects a mapping's entries. Its own beat those that it merges with <<.
func (d *decoder) gather(e entry, prefix string, schema keys, found map[string]entry) {
	if e.node.Kind != yaml.MappingNode {
		d.reject(e, finding.New(finding.Error, CodeValue, "%s must hold `key: value` lines", cmp.Or(e.key, "the file")).
			WithFix("put a space after each colon, and indent the keys alike"))
		d.attempted["provider"], d.attempted["fabric_iface"] = true, true
		return
	}
	var merged []entry
	for pair := range slices.Chunk(e.node.Content, 2) {
		name := strings.ToLower(strings.TrimSpace(resolve(pair[0]).Value))
		child := entry{prefix + name, resolve(pair[1]), d.position(pair[0])}
		if today := prefix + renamed[name]; renamed[name] != "" && schema[today] != nil {
			child.key = today
		}
		first, repeated := found[child.key]
		switch {
		case strings.Contains(pair[0].Value, noBreakSpace): // as indentation, it would move the key in silence
			d.reject(entry{key: name, at: child.at},
				finding.New(finding.Error, CodeSyntax, "the line has a no-break space, as text copied from a web page may").
					WithFix("type a plain space instead"))
		case name == "<<":
			merged = append(merged, d.items(entry{"<<", child.node, child.at})...)
		case schema[child.key] != nil && isNull(child.node):
		case schema[child.key] != nil && repeated:
			d.reject(child, finding.New(finding.Error, CodeConflict, "%s is set twice, first at %s", child.key, first.at).
				WithFix("remove one of the two"))
		case schema[child.key] != nil:
			found[child.key] = child
		case slices.Contains(stockOnly, name) || slices.Contains(stockOnly, child.key):
			unused(d, child)
		case !schema.isSection(child.key):
			d.unknownKey(child, prefix, schema)
		case !isNull(child.node):
			d.gather(child, child.key+".", schema, found)
		}
	}
	for _, source := range merged {
		inherited := map[string]entry{}
		d.gather(source, prefix, schema, inherited)
		for key, value := range inherited {
			found[key] = cmp.Or(found[key], value)
		}
	}
}

// items lists the entries of a sequence. A lone value is a list of one.
func (d *decoder) items(e entry) []entry {
	if e.node.Kind != yaml.SequenceNode {
		return []entry{e}
	}
	var items []entry
	for _, n := range e.node.Content {
		if !isNull(resolve(n)) {
			items = append(items, entry{e.key, resolve(n), d.position(n)})
		}
	}
	return items
}
