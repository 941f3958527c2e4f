package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/daos/daostest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func init() { daostest.RunIfAsked() }

// engineHosts is a system of three hosts with one engine each, whose servers run as an ordinary user.
type engineHosts struct {
	hosts   []*testbed.Host
	servers []*testbed.Process
	dirs    []string // each host's files; the user may write there
}

func newEngineHosts(t *testing.T) *engineHosts {
	testbed.Long(t)
	network, s := testbed.NewNetwork(t), &engineHosts{}
	for i := 1; i <= 3; i++ {
		h, dir := network.Host(t, fmt.Sprint("node", i)), shortDir(t)
		network.Plug(t, h, "eth0", "fabric", fmt.Sprintf("10.0.0.%d/24", i))
		h.Must(t, "chown", "65534", dir)
		s.hosts, s.dirs = append(s.hosts, h), append(s.dirs, dir)
	}
	return s
}

func asNobody(t *testing.T, command ...string) []string {
	setpriv := testbed.NeedTool(t, "setpriv")
	return append([]string{setpriv, "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-C", "/"}, command...)
}

// start runs the servers. DIR in the config stands for each host's folder.
func (s *engineHosts) start(t *testing.T, config string, flags ...string) {
	const common = "access_points: [10.0.0.1]\ntransport_config: {allow_insecure: true}\n" +
		"socket_dir: DIR\ncontrol_metadata: {path: DIR}\n"
	for i, h := range s.hosts {
		path := s.dirs[i] + "/daos_server.yml"
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(common+config, "DIR", s.dirs[i])), 0o644); err != nil {
			t.Fatal(err)
		}
		command := asNobody(t, append([]string{testbed.Server(t), "start", "-o", path}, flags...)...)
		s.servers = append(s.servers, h.Start(t, command...))
	}
}

func (s *engineHosts) dmg(t *testing.T, args ...string) testbed.Result {
	t.Helper()
	return s.hosts[0].Run(t, append([]string{testbed.Dmg(t), "-i", "-l", "10.0.0.1"}, args...)...)
}

type engineRank struct {
	Rank, Incarnation int
	Addr, State       string
	URI               string `json:"fabric_uri"`
}

// joined waits for all three ranks, and returns them in the order of their hosts.
func (s *engineHosts) joined(t *testing.T) (ranks []engineRank) {
	t.Helper()
	testbed.WaitFor(t, "three ranks to join", func() bool {
		var document struct {
			Response struct{ Members []engineRank }
		}
		_ = json.Unmarshal([]byte(s.dmg(t, "-j", "system", "query").Stdout), &document) // a failed query has no members
		ranks = slices.DeleteFunc(document.Response.Members, func(r engineRank) bool { return r.State != "joined" })
		return len(ranks) == 3
	})
	slices.SortFunc(ranks, func(a, b engineRank) int { return strings.Compare(a.Addr, b.Addr) })
	return ranks
}

// killEngine kills a host's engine, and waits until its successor is ready.
func (s *engineHosts) killEngine(t *testing.T, host int) {
	t.Helper()
	started := func() [][]string {
		return regexp.MustCompile(`engine ready.* pid=(\d+)`).FindAllStringSubmatch(s.servers[host].Stderr(), -1)
	}
	before := started()
	s.hosts[host].Sh(t, "kill -9 "+before[len(before)-1][1])
	testbed.WaitFor(t, "the engine to come back", func() bool { return len(started()) > len(before) })
}

// awaitGroupOn waits until a host's peers file has that many joined ranks, and its engine's own log says
// that it has this version of the group, with all three.
func (s *engineHosts) awaitGroupOn(t *testing.T, host, joined int) {
	t.Helper()
	testbed.WaitFor(t, fmt.Sprint("the engine of node", host+1, " to know the others"), func() bool {
		content := must(os.ReadFile(must(filepath.Glob(s.dirs[host] + "/railyard/*.peers.json"))[0]))
		var peers struct{ Version int }
		if err := json.Unmarshal(content, &peers); err != nil {
			t.Fatal(err)
		}
		log, _ := os.ReadFile(s.dirs[host] + "/logs/railyard/engine.log") // it may not be there yet
		return strings.Count(string(content), `"joined"`) == joined &&
			strings.Contains(string(log), fmt.Sprintf("-> %d: 3 ranks", peers.Version))
	})
}

// stockConfig is one that stock DAOS would run, with storage and a log that the tests plant.
const stockConfig = `
name: daos_server
provider: %s
engines:
- targets: 16
  nr_xs_helpers: 4
  pinned_numa_node: 0
  fabric_iface: eth0
  fabric_iface_port: 31416
  log_mask: INFO
  log_file: DIR/logs/engine.log
  env_vars: [PMEMOBJ_CONF=prefault.at_open=0;, D_LOG_FLUSH=DEBUG, %s]
  storage:
  - {class: ram, scm_size: 8, scm_mount: DIR/mount}
  - {class: file, bdev_size: 16, bdev_list: [DIR/bdev]}
`

// plantDAOS makes the files and the shared memory of a DAOS that belongs to the same user, which could thus remove
// them. It returns a function that describes them.
func (s *engineHosts) plantDAOS(t *testing.T) (describe func() string) {
	const segment = `shmwrite(shmget(0x10242048, 4096, 01660), "telemetry", 0, 9) or die`
	for i, h := range s.hosts {
		h.Must(t, asNobody(t, "sh", "-ec", `cd "$0"; mkdir -p logs mount/pool mount/NEWBORNS/unfinished
			for f in bdev logs/engine.log mount/superblock mount/pool/vos-0; do echo data >$f; done`, s.dirs[i])...)
		h.Must(t, asNobody(t, testbed.NeedTool(t, "perl"), "-e", segment)...)
	}
	return func() (description string) {
		for i, h := range s.hosts {
			// The segment's line has its id, and the last process and times at which it was attached.
			description += h.Sh(t, "cd "+s.dirs[i]+`; find bdev logs/engine.log mount -printf '%p %s %i %C@\n'
				grep '^ *270803016 ' /proc/sysvipc/shm`)
		}
		return description
	}
}

// proveDAOS takes three engines through their life. Between the steps, prove checks that they reach each other.
func proveDAOS(t *testing.T, s *engineHosts, provider, env string, prove func()) {
	describe := s.plantDAOS(t)
	planted := describe()
	const secret = "open-sesame"
	config := fmt.Sprintf(stockConfig, provider, env+", SITE_TOKEN="+secret)
	if strings.HasPrefix(provider, "ucx") { // libfabric does not start with a key
		config += "fabric_auth_key: " + secret
	}
	s.start(t, config, "--engine-kind", "daos")
	first := s.joined(t)
	check := func(starts ...int) {
		t.Helper()
		ranks := s.joined(t)
		for i, r := range ranks {
			where := fmt.Sprintf("://10.0.0.%d:31416", i+1)
			if r.Rank != first[i].Rank || !strings.HasPrefix(r.URI, provider) || !strings.HasSuffix(r.URI, where) {
				t.Errorf("node%d has %+v", i+1, r)
			}
			if got := strings.Count(s.servers[i].Stderr(), "engine starting"); got != starts[i] {
				t.Errorf("the engine of node%d was started %d times, want %d", i+1, got, starts[i])
			}
		}
		for host := range s.hosts {
			s.awaitGroupOn(t, host, 3)
		}
		prove()
	}
	check(1, 1, 1)
	// An engine must outlast the loss of its server's link to the leader.
	s.servers[2].Signal(t, syscall.SIGSTOP)
	s.awaitGroupOn(t, 0, 2)
	s.servers[2].Signal(t, syscall.SIGCONT)
	s.joined(t)
	s.killEngine(t, 1)
	check(1, 2, 1)
	expectOutput(t, s.dmg(t, "system", "stop"), 0)
	expectOutput(t, s.dmg(t, "system", "start"), 0)
	check(2, 3, 2)

	for i, server := range s.servers {
		server.Signal(t, syscall.SIGTERM)
		server.Wait(t)
		left := s.hosts[i].Sh(t, "tail -n +2 /proc/sysvipc/shm | grep -v '^ *270803016 ' || :; find "+s.dirs[i]+
			" -name '*.scratch' -o -name '*.sock'")
		if left != "" {
			t.Errorf("node%d is left with:\n%s", i+1, left)
		}
		log := s.dirs[i] + "/logs/railyard/engine.log"
		if mode := must(os.Stat(log)).Mode(); mode&0o007 != 0 {
			t.Errorf("%s has the mode %v", log, mode)
		}
		if strings.Contains(string(must(os.ReadFile(log)))+server.Stderr(), secret) {
			t.Errorf("a log of node%d has the secret", i+1)
		}
	}
	if now := describe(); now != planted {
		t.Errorf("the other DAOS had:\n%s\nand now has:\n%s", planted, now)
	}
}

func (s *engineHosts) addToPath(dir string) {
	for i, h := range s.hosts {
		s.hosts[i] = h.With("PATH=" + dir + ":" + os.Getenv("PATH"))
	}
}

func TestAStandInForDAOSEngine(t *testing.T) {
	t.Parallel()
	s, bin := newEngineHosts(t), shortDir(t)
	s.hosts[0].Must(t, "install", "-m", "755", must(os.Executable()), bin+"/daos_engine")
	s.hosts[0].Must(t, "chmod", "755", bin)
	s.addToPath(bin)
	testbed.SystemLibraries(t)
	proveDAOS(t, s, "ucx+tcp", daostest.Variable+"=2.9", func() {})
}

func TestTheRealDAOSEngine(t *testing.T) {
	selfTest := stockProgram(t, "self_test")
	for _, provider := range []string{"ofi+tcp;ofi_rxm", "ucx+tcp"} {
		t.Run(provider, func(t *testing.T) {
			s := newEngineHosts(t)
			s.addToPath(filepath.Dir(selfTest))
			proveDAOS(t, s, provider, "DD_MASK=mgmt", func() {
				config := testbed.WriteFile(t, "daos_agent.yml", "access_points: [10.0.0.1]\n")
				out := s.hosts[2].Sh(t, fmt.Sprintf(`agent="%s -i -o %s"
					$agent dump-attachinfo -o daos_server.attach_info_tmp
					$agent exec -- self_test -g daos_server -p . -e 0-2:0-2 -s 'b65536 b65536' -r 90`, testbed.Agent(t), config))
				if strings.Count(out, "Failures: 0\n") == 0 || regexp.MustCompile(`Failures: [1-9]`).MatchString(out) {
					t.Errorf("self_test says:\n%s", out)
				}
			})
		})
	}
}
