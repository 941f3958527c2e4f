package plan

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestEnginesOfTheKindDAOS(t *testing.T) {
	facts := current(synthetic.New().NIC("eth0", 0, "10.0.0.1/24"))
	daos := func(provider, top string, env ...string) string {
		return file(provider, "eth0", top, append(env, "A=1")...) + "  kind: DAOS\n"
	}
	refused := func(words string) expected { return expected{finding.Error, CodeDAOSRefuses, words} }
	for _, c := range []planCase{
		{
			name: "gets what it needs", config: daos("ucx+tcp", ""),
			env: values{pmemVariable: "sds.at_create=0", stackVariable: "32768", "DAOS_TARGET_OVERSUBSCRIBE": "1"},
		},
		{name: "other kinds do not", config: file("ucx+tcp", "eth0", "", "A=1"), env: values{pmemVariable: ""}},
		{
			name: "a site's own values", config: daos("ofi+tcp", "", "PMEMOBJ_CONF=a=1;", stackVariable+"=20480"),
			env: values{pmemVariable: "a=1;sds.at_create=0", stackVariable: "20480"},
		},
		{name: "our own provider", config: daos("builtin+tcp", ""), findings: []expected{refused("builtin+tcp")}},
		{
			name: "an auth key with libfabric", config: daos("ofi+tcp", "fabric_auth_key: k"),
			findings: []expected{{finding.Warning, CodeNoEffect, ""}, refused("f:2")},
		},
		{name: "a long name", config: daos("ucx+tcp", "name: sixteen_letters_"), findings: []expected{refused("name")}},
		{name: "a semicolon", config: daos("ucx+tcp", "name: a;b"), findings: []expected{refused("name")}},
		{
			name: "the last port", config: daos("ucx+tcp", "fabric_iface_port: 65534"),
			findings: []expected{refused("3 ports")},
		},
		{
			name: "a shutdown state", config: daos("ucx+tcp", "", "PMEMOBJ_CONF=sds.at_create=1"),
			findings: []expected{refused("aborts")},
		},
		{
			name: "small stacks with UCX", config: daos("ucx+tcp", "", stackVariable+"=20480"),
			findings: []expected{refused("crashes")},
		},
	} {
		c.facts = facts
		t.Run(c.name, c.run)
	}
}
