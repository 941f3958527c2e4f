package generate

import (
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestFilesForStockDAOS(t *testing.T) {
	current := func(hosts ...*synthetic.Host) (all []*host.Facts) {
		for _, h := range hosts {
			all = append(all, h.WithLibraries("1.22.0", "2.6"))
		}
		return all
	}
	ib := current(synthetic.TwoRails())
	for _, test := range []struct {
		name       string
		hosts      []*host.Facts
		options    Options
		has, lacks []string // in the file or the error
	}{
		{
			name: "one rail for each engine", hosts: ib,
			has: []string{`"UCX_NET_DEVICES=mlx5_0:1"`, `"UCX_NET_DEVICES=mlx5_1:1"`}, lacks: []string{"D_DOMAIN", "RAILS"},
		},
		{
			name: "all rails", hosts: ib, options: Options{Multirail: true},
			has: []string{`"D_DOMAIN="`, `"UCX_NET_DEVICES=mlx5_1:1,mlx5_0:1"`, "UCX_MAX_RMA_RAILS=2", "UCX_ZCOPY_THRESH"},
		},
		{
			name: "hosts with different rails", options: Options{Multirail: true},
			hosts: current(synthetic.TwoRails(), synthetic.TwoRails().IB("mlx5_2", "", 0, "")),
			has:   []string{"One rail only", `"UCX_NET_DEVICES=mlx5_0:1"`}, lacks: []string{"D_DOMAIN"},
		},
		{
			name: "old UCX", hosts: []*host.Facts{synthetic.TwoRails().WithLibraries("1.13.1", "")},
			options: Options{Multirail: true}, has: []string{"DAOS will use one rail"}, lacks: []string{"D_DOMAIN"},
		},
		{name: "a list of transports", hosts: ib, options: Options{Provider: "ucx+rc,ud"}, has: []string{"ucx+rc "}},
		{name: "ucx+all on RDMA", hosts: ib, options: Options{Provider: "ucx+all"}, has: []string{"provider: ucx+dc_x"}},
		{
			name: "ucx+all on tcp", hosts: current(synthetic.New().NIC("eth0", 0, "10.0.0.1/24")),
			options: Options{Provider: "ucx+all"}, has: []string{"provider: ucx+tcp", "in place of"},
		},
		{name: "two replicas", hosts: ib, options: Options{Replicas: []string{"a:1", "b:1"}}, has: []string{"even number"}},
		{name: "an IPv6 replica", hosts: ib, options: Options{Replicas: []string{"[fd00::1]:1"}}, has: []string{"IPv6"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.options.Stock = true
			file, err := Config(test.hosts, test.options)
			if err != nil {
				file.Text = err.Error()
			}
			for _, words := range test.has {
				if !strings.Contains(file.Text, words) {
					t.Errorf("%q is missing from:\n%s", words, file.Text)
				}
			}
			for _, words := range test.lacks {
				if strings.Contains(file.Text, words) {
					t.Errorf("%q is in:\n%s", words, file.Text)
				}
			}
		})
	}
}
