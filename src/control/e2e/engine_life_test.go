package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// loneServer is a system of one server on loopback, which needs no root.
type loneServer struct {
	*testbed.Host
	*testbed.Process
	dir, config, addr string
}

// newLoneServer takes the keys of its one engine in flow style. DIR in them stands for its folder.
func newLoneServer(t *testing.T, engine string) *loneServer {
	testbed.Long(t)
	t.Parallel()
	port := testbed.FreePort(t)
	s := &loneServer{Host: testbed.Local(t), dir: shortDir(t), addr: fmt.Sprint("127.0.0.1:", port)}
	s.config = testbed.WriteFile(t, "daos_server.yml", strings.ReplaceAll(fmt.Sprintf(`
port: %d
control_iface: lo
transport_config: {allow_insecure: true}
socket_dir: DIR
control_metadata: {path: DIR}
control_log_file: DIR/log/server.log
provider: builtin+tcp
engines: [{fabric_iface: lo, %s}]
`, port, engine), "DIR", s.dir))
	return s
}

// script makes an executable file in the server's folder.
func (s *loneServer) script(t *testing.T, name, body string) {
	content := "#!/bin/sh\ncd " + s.dir + "\n" + body + "\n"
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

// start runs the server, with a shell's redirections.
func (s *loneServer) start(t *testing.T, redirections string) {
	s.Process = s.Start(t, "sh", "-c", `exec "$0" start -o "$1" `+redirections, testbed.Server(t), s.config)
	testbed.WaitFor(t, "the rank to join", func() bool { return s.rank(t).State == "joined" })
}

func (s *loneServer) dmg(t *testing.T, args ...string) testbed.Result {
	t.Helper()
	return s.Run(t, append([]string{testbed.Dmg(t), "-i", "-l", s.addr}, args...)...)
}

type loneRank struct {
	State, Info string
	URI         string `json:"fabric_uri"`
}

func (s *loneServer) rank(t *testing.T) loneRank {
	var document struct{ Response struct{ Members []loneRank } }
	_ = json.Unmarshal([]byte(s.dmg(t, "-j", "system", "query").Stdout), &document) // a failed query has no members
	return append(document.Response.Members, loneRank{})[0]
}

func (s *loneServer) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name)) // a missing file is an empty one
	return string(content)
}

func (s *loneServer) await(t *testing.T, name, text string) string {
	t.Helper()
	testbed.WaitFor(t, fmt.Sprintf("%q in %s", text, name), func() bool { return strings.Contains(s.read(name), text) })
	return s.read(name)
}

const loneLog = "log/railyard/server.log"

func TestAnEngineBehindAWrapperGetsItsGracePeriod(t *testing.T) {
	s := newLoneServer(t, "command: [DIR/wrapper]")
	s.script(t, "engine", "trap 'sleep .5; echo flushed >state; exit' TERM; echo up >state; while :; do sleep .1; done")
	s.script(t, "wrapper", "./engine\nexit")
	s.start(t, "")
	s.await(t, "state", "up")
	expectOutput(t, s.dmg(t, "system", "stop"), 0)
	if got := s.read("state"); got != "flushed\n" {
		t.Errorf("the engine's state is %q", got)
	}
}

func TestWhatOutlivesServerAndKeeperIsKilledByTheNextServer(t *testing.T) {
	s := newLoneServer(t, "command: [DIR/wrapper]")
	s.script(t, "wrapper", "setsid env -i /bin/sleep 100 & echo $PPID $! >pids; wait")
	s.start(t, "")
	var keeper, child int
	if _, err := fmt.Sscan(s.await(t, "pids", "\n"), &keeper, &child); err != nil {
		t.Fatal(err)
	}
	sleeps := func() bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child))
		return strings.HasPrefix(string(command), "/bin/sleep")
	}
	testbed.WaitFor(t, "the child", sleeps)

	// A second server that is started by mistake must leave the engines of the first alone.
	other := strconv.Itoa(testbed.FreePort(t))
	expectOutput(t, s.Run(t, testbed.Server(t), "start", "-o", s.config, "-p", other), 1)
	s.Sh(t, fmt.Sprintf("kill -STOP %d %d; kill -9 %[2]d %[1]d", s.PID, keeper))
	s.Wait(t)
	if !sleeps() {
		t.Fatal("the child has ended too early")
	}
	s.start(t, "")
	if sleeps() {
		t.Error("the rank runs twice")
	}
	s.Signal(t, syscall.SIGTERM)
	s.Wait(t)
}

func TestLogsCanBeRotated(t *testing.T) {
	s := newLoneServer(t, "log_file: DIR/log/engine.log")
	s.start(t, "")
	s.Sh(t, "cd "+s.dir+"/log/railyard; mv server.log server.log.1; mv engine.log engine.log.1")
	s.Signal(t, syscall.SIGHUP)
	s.await(t, loneLog, "reopened")
	expectOutput(t, s.dmg(t, "system", "stop"), 0)
	s.await(t, loneLog, "engine stopped")
	s.await(t, "log/railyard/engine.log", "engine stopped")
}

func TestAReaderOfStderrCannotBlockOrEndTheServer(t *testing.T) {
	for _, reader := range []string{"stalled", "closed"} {
		t.Run(reader, func(t *testing.T) {
			s := newLoneServer(t, "command: [DIR/engine]")
			s.script(t, "engine", "until [ -e go ]; do sleep .05; done; seq 20000; exec sleep 1000")
			s.Must(t, "mkfifo", s.dir+"/fifo")
			fifo, err := os.OpenFile(s.dir+"/fifo", os.O_RDWR, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer fifo.Close()
			s.start(t, "2>"+s.dir+"/fifo")
			if reader == "closed" {
				fifo.Close()
			}
			s.script(t, "go", "")
			s.await(t, loneLog, "msg=20000")
			expectOutput(t, s.dmg(t, "system", "stop"), 0)
			s.Signal(t, syscall.SIGTERM)
			expectOutput(t, s.Wait(t), 0)
		})
	}
}

func TestACrashOfTheBuiltinEngineTakesFewLines(t *testing.T) {
	s := newLoneServer(t, "")
	s.start(t, "")
	ready := regexp.MustCompile(`engine ready.* pid=(\d+)`)
	s.Sh(t, "kill -SEGV "+ready.FindStringSubmatch(s.await(t, loneLog, "engine ready"))[1])
	log := s.await(t, loneLog, "engine restarting")
	if !strings.Contains(log, "crash: SIGSEGV: segmentation violation") || strings.Count(log, "\n") > 30 {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAnEngineGetsItsVariablesInItsCommandAndTellsItsAddress(t *testing.T) {
	const send = `use Socket; socket(S, AF_UNIX, SOCK_DGRAM, 0); $to = pack_sockaddr_un(shift);` +
		`send(S, $_, 0, $to) for @ARGV; sleep`
	const arguments = `"$(NOTIFY_SOCKET)", "URI=my://$(RAILYARD_IP):$(D_PORT)/$(RAILYARD_RANK)/$(UNKNOWN)", READY=1`
	s := newLoneServer(t, fmt.Sprintf("fabric_iface_port: 31416, ready: notify, command: [%s, -e, %q, %s]",
		testbed.NeedTool(t, "perl"), send, arguments))
	s.start(t, "")
	if got := s.rank(t).URI; got != "my://127.0.0.1:31416/0/$(UNKNOWN)" {
		t.Errorf("the record has the address %q", got)
	}
}

func TestNoAddressIsGuessedWithoutAPort(t *testing.T) {
	s := newLoneServer(t, "command: [sleep, 1000]")
	s.start(t, "")
	if got := s.rank(t).URI; got != "" {
		t.Errorf("the record has the address %q", got)
	}
}
