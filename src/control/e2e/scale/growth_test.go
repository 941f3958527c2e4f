package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// input is something to run commands on, at a tenth of its full size or whole.
type input struct {
	name string
	// prepare returns a job that lacks only the command's own words.
	prepare  func(t testing.TB, tenths int) job
	commands []command
}

// command must print last, which names the end of the whole input.
type command struct {
	args, last string
	status     int
}

var inputs = []input{
	{"crowded-host", crowdedHost, []command{
		{"network scan -p all", "veth1999", 0}, {"network scan -p all -v", "veth1999", 0}, {"network plan", "mlx5_31:1", 0},
		{"network check", "and 26 more", 0}, {"config generate", "ucx+all", 0}, {"network snapshot", "veth1999", 0},
	}},
	{"live-veths", liveVeths, []command{
		{"network scan -v --rescan", "v1999", 0}, {"network plan", "v0", 0},
		{"network check -i", "", 0}, {"network snapshot", "v1999", 0},
	}},
	{"snapshot-folder", snapshotFolder, []command{{"network check", "20.39.1022", 0}, {"config generate", "ucx+all", 0}}},
	{"unlike-hosts", unlikeHosts, []command{
		{"network scan", "eno1023", 0}, {"network plan", "mlx5_1025:1", 0},
		{"network check", "20.39.1022", 0}, {"config generate", "ucx+all", 0},
	}},
	{"ranks", manyRanks, []command{{"system query", "reason 20479", 0}, {"system query -v", "reason 20479", 0}}},
}

func writeSnapshot(t testing.TB, dir string, facts *host.Facts) string {
	t.Helper()
	document, err := json.Marshal(facts.Snapshot())
	must(t, err)
	path := filepath.Join(dir, facts.Hostname+".json")
	must(t, os.WriteFile(path, document, 0o600))
	return path
}

func offline(t testing.TB, snapshot string) job {
	config := testbed.WriteFile(t, "daos_server.yml", twoRailConfig)
	return job{on: testbed.Local(t), command: []string{testbed.Server(t), "-o", config, "--snapshot", snapshot}}
}

func crowdedHost(t testing.TB, tenths int) job {
	return offline(t, writeSnapshot(t, t.TempDir(), readTwoRail(t).crowded(32*tenths/10, 256*tenths/10, 200*tenths)))
}

func snapshotFolder(t testing.TB, tenths int) job {
	dir, example := t.TempDir(), readTwoRail(t)
	for n := range 1024 * tenths / 10 {
		writeSnapshot(t, dir, example.unique(n))
	}
	return offline(t, dir)
}

func liveVeths(t testing.TB, tenths int) job {
	testbed.SystemLibraries(t)
	config := testbed.WriteFile(t, "daos_server.yml", "provider: ucx+all\nengines: [{fabric_iface: v0}]\n")
	return job{on: withVeths(t, testbed.NewNetwork(t), 200*tenths), command: []string{testbed.Server(t), "-o", config}}
}

func (f *fleet) job() job { return job{on: f.admin, command: f.dmg} }

func unlikeHosts(t testing.TB, tenths int) job {
	return fleet{size: 1024 * tenths / 10, facts: readTwoRail(t).unique}.start(t).job()
}

// manyRanks has a reason of its own for each rank, so that none fold.
func manyRanks(t testing.TB, tenths int) job {
	reply := &mgmtpb.SystemQueryResp{}
	for rank := range 2048 * tenths {
		reply.Members = append(reply.Members, &mgmtpb.SystemMember{
			Rank: uint32(rank), Addr: hostAddress(rank / 2), FaultDomain: fmt.Sprint("/node", rank/2),
			Uuid:  fmt.Sprintf("%036d", rank),
			State: []string{"joined", "stopped"}[rank%2], Info: fmt.Sprint("reason ", rank),
		})
	}
	always := func(context.Context, int, proto.Message) (proto.Message, error) { return reply, nil }
	return fleet{size: 1, reply: always}.start(t).job()
}

// with completes a job. The command's words come first, since cobra must meet a command before its flags.
func (j job) with(c command, format string) job {
	line := append([]string{j.command[0]}, strings.Fields(c.args+format)...)
	j.command, j.status = append(line, j.command[1:]...), c.status
	return j
}

func (j job) printed(t testing.TB) float64 { return float64(len(j.on.Run(t, j.command...).Stdout)) }

func TestLargeInputsUnderTheMemoryCap(t *testing.T) {
	for _, in := range inputs {
		t.Run(in.name, func(t *testing.T) {
			whole := in.prepare(t, 10)
			for _, c := range in.commands {
				expect(t, whole.on.Run(t, limited(memoryCap, whole.with(c, " -j").command...)...), c.status, c.last)
			}
		})
	}
}

// BenchmarkGrowth is each command's CPU time on a whole input against that on a tenth of it.
func BenchmarkGrowth(b *testing.B) {
	for _, in := range inputs {
		b.Run(in.name, func(b *testing.B) {
			whole, tenth := in.prepare(b, 10), in.prepare(b, 1)
			for _, c := range in.commands {
				for _, format := range []string{"", " -j"} {
					b.Run(c.args+format, func(b *testing.B) {
						costs := measure(b, whole.with(c, format), tenth.with(c, format))
						report(b, "cpu-ms", costs[0].cpuMs, costs[1].cpuMs, 10)
						b.ReportMetric(whole.with(c, format).printed(b)/tenth.with(c, format).printed(b), "output-ratio")
					})
				}
			}
		})
	}
}
