package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
)

func TestStrays(t *testing.T) {
	// Each server is its list of replicas, and who keeps the record that it has joined.
	for servers, want := range map[string]string{
		"[a]=a [a]=a":                        "",
		"[]=a [a]=a":                         "",
		"[]=a":                               "",
		"[localhost]=a [localhost]=a":        "",
		"[a]=a []=b":                         "system-differs n1",
		"[a]=a []=b []=c":                    "system-differs n1, system-differs n2",
		"[a]=a [a]=a [c]=c":                  "system-differs n2",
		"[localhost]=a [localhost]=a []=c":   "system-differs n2",
		"[]=a [localhost]=b ['127.0.0.1']=c": "systems-of-one n[0-2]",
		"[z]= []=b []=c":                     "system-unreachable n0",
	} {
		var reports []Report
		for i, server := range strings.Fields(servers) {
			list, holders, _ := strings.Cut(server, "=")
			cfg, findings := config.ParseServer(config.Source{Data: []byte("mgmt_svc_replicas: " + list + "\n" + twoEngines)})
			if findings.Err() != nil {
				t.Fatal(findings)
			}
			status := JoinStatus{Holders: holders}
			if holders == "" {
				status.NoSession = "no quorum"
			}
			reports = append(reports, Report{Hosts: []string{fmt.Sprint("n", i)}})
			reports[i].AddJoinStatus(cfg, status)
		}
		var got []string
		for _, f := range Across(reports) {
			got = append(got, fmt.Sprint(f.Code, " ", f.Hosts))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s gives %q, want %q", servers, got, want)
		}
	}
}
