package login

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// quickScan loads no library.
const quickScan = " network scan -p builtin+tcp"

func TestEachFailedLoginCostsOneRow(t *testing.T) {
	t.Parallel() // it mostly waits
	r := newRig(t, 11)
	node := func(n int) *testbed.Host { return r.nodes[n-1] }
	mountHome := func(n int, options string) {
		node(n).Must(t, "mount", "-t", "tmpfs", "-o", fmt.Sprintf("uid=%d,mode=755,%s", r.uid, options), "tmpfs", home)
	}
	const banner = "echo Welcome; echo 'Permission denied (just a banner)' >&2; printf 'no newline'"
	put(t, node(1), home+"/.bashrc", "644", banner)
	for n := 3; n <= 4; n++ {
		node(n).Must(t, "mount", "--bind", testbed.WriteFile(t, "no_keys", ""), "/etc/ssh/test_keys")
	}
	put(t, r.admin, home+"/.ssh/config", "600", "Host node5\nUserKnownHostsFile /dev/null\n")
	put(t, node(6), home+"/.bashrc", "644", "cat >/dev/null\n") // hangs until the connection ends
	mountHome(7, "size=1m")
	mountHome(8, "noexec")
	put(t, node(9), home+"/bin/uname", "755", "#!/bin/sh\necho Linux riscv64\n")
	put(t, node(9), home+"/.bashrc", "644", "PATH=~/bin:$PATH\n")
	put(t, node(10), home+"/.bashrc", "644", "echo This account is closed on node10; exit 1\n")

	for _, n := range []int{2, 11} { // without zstd
		node(n).Must(t, "mount", "--bind", "/dev/null", testbed.NeedTool(t, "zstd"))
	}
	mountHome(11, "size=1m")

	result := r.dmg(t, "-j --timeout 12s -l node1,cshell@node2,node[3-11],nowhere,localhost"+quickScan)
	expect(t, result, 1, `"HostSet": "cshell@node2,node1"`, "11 of 13 hosts failed")
	got := hostErrors(t, result)
	for hosts, want := range map[string]string{
		"node[3-4]":  "refused your ssh key",
		"node5":      "does not know the host key",
		"node6":      "no answer within 12s",
		"node[7,11]": "No space left on device",
		"node8":      "noexec",
		"node9":      "architecture is Linux riscv64",
		"node10":     "This account is closed on HOST",
		"nowhere":    "does not resolve",
		"localhost":  "refused the ssh connection",
	} {
		if !strings.Contains(got[hosts], want) || !strings.Contains(got[hosts], "; ") {
			t.Errorf("%s: want %q and a fix, got %q", hosts, want, got[hosts])
		}
	}
	r.awaitNoProcess(t)
	if left := node(7).Must(t, "find", home, "-type", "f"); left != "" {
		t.Errorf("the failed copy left %s", left)
	}
}

func TestACachedProgramThatOthersCouldChangeIsNotRun(t *testing.T) {
	r := newRig(t, 1)
	node := r.nodes[0]
	scan := func() testbed.Result { return r.dmg(t, "-l node1"+quickScan) }
	expect(t, scan(), 0)
	program := strings.TrimSpace(node.Sh(t, "ls "+cache+"/server-*"))
	inode := node.Must(t, "stat", "-c", "%i %z", program)
	expect(t, scan(), 0)
	if node.Must(t, "stat", "-c", "%i %z", program) != inode {
		t.Error("a sound copy was replaced")
	}

	// The stand-in has the size and the time of the real one, so that each case differs in one thing alone.
	plant := fmt.Sprintf(`printf '#!/bin/sh\ntouch ~/was-run; exit\n' >/run/other
		truncate -r %[1]s /run/other; touch -r %[1]s /run/other; chown tester /run/other; chmod 500 /run/other
		cp -p /run/other %[1]s; `, program)
	for name, change := range map[string]string{
		"of another user":  "chown root " + program + "; chmod 555 " + program,
		"others may write": "chmod 522 " + program,
		"written since":    "touch " + program,
		"a link":           "ln -sf /run/other " + program,
	} {
		node.Sh(t, plant+change)
		expect(t, scan(), 0, "rail0")
		if node.Run(t, "cmp", program, testbed.Server(t)).Status != 0 {
			t.Fatalf("%s: it was not replaced", name)
		}
	}
	for _, change := range []string{"chmod 770 " + cache, "chmod 755 " + cache + "; chown root " + cache} {
		node.Sh(t, plant+change)
		expect(t, scan(), 1, "so nothing in it was run")
	}
	if node.Run(t, "test", "-e", home+"/was-run").Status == 0 {
		t.Error("the stand-in was run")
	}
}

func TestHostsThatShareAHomeShowOneCopy(t *testing.T) {
	r := newRig(t, 12)
	r.shareHome(t)
	scan := "stty cols 100; exec " + shellescape.QuoteCommand(r.command(t, "-l node[1-12]"+quickScan))
	terminal := r.admin.Run(t, testbed.NeedTool(t, "script"), "--quiet", "--return", "--command", scan, "/dev/null")
	expect(t, terminal, 0, "Copying daos_server", "node[1-12]")
	if files := r.nodes[0].Must(t, "find", home, "-type", "f"); strings.Count(files, "\n") != 1 {
		t.Errorf("want one program, got\n%s", files)
	}
	copies := 0
	for _, node := range r.nodes {
		if received(t, node) > 1<<20 {
			copies++
		}
	}
	if copies < 1 || copies > 8 {
		t.Errorf("%d hosts were sent the program, want 1 to 8", copies)
	}
}

// received is the bytes that a host's management port has taken in.
func received(t *testing.T, h *testbed.Host) int64 {
	t.Helper()
	count := strings.TrimSpace(h.Must(t, "cat", "/sys/class/net/mgmt0/statistics/rx_bytes"))
	bytes, err := strconv.ParseInt(count, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return bytes
}

func TestTheCopyIsPackedAndASecondCheckReusesTheScan(t *testing.T) {
	testbed.SystemLibraries(t)
	testbed.NeedTool(t, "zstd")
	r := newRig(t, 1)
	node := r.nodes[0]
	// A new address is a change of the host, after which the library is rightly asked again.
	testbed.WaitFor(t, "the link-local addresses", func() bool {
		return strings.Count(node.Must(t, "ip", "-6", "address", "show", "scope", "link"), "inet6") == 3
	})
	check := func() (cacheFiles string) {
		expect(t, r.dmg(t, "-l node1 network check"), 0)
		return node.Sh(t, "stat -c '%n %z' "+cache+"/probe/*")
	}
	if first, second := check(), check(); first != second {
		t.Errorf("the scan cache was written anew:\n%s%s", first, second)
	}
	program, err := os.Stat(testbed.Server(t))
	if err != nil {
		t.Fatal(err)
	}
	if got := received(t, node); got > program.Size()/2 {
		t.Errorf("the host received %d bytes for a program of %d", got, program.Size())
	}
}

func TestOtherCommandsAndPrograms(t *testing.T) {
	r := newRig(t, 2)
	put(t, r.admin, home+"/.ssh/config", "600", "Host node2\nProxyJump node1\nRequestTTY force\nRemoteCommand false\n")
	r.admin.Must(t, "ip", "route", "add", "unreachable", "192.168.0.2")
	expect(t, r.dmg(t, "-l node2"+quickScan), 0, "rail0")

	put(t, r.admin, home+"/rsh", "755", "#!/bin/sh\necho \"$#: $1\" >~/arguments\nexec ssh \"$1\" \"$2\"\n")
	installed := "-l node1 --ssh-command ./rsh" + quickScan + " --remote-program "
	expect(t, r.dmg(t, installed+testbed.Server(t)), 0, "rail0")
	expect(t, r.admin.Run(t, "cat", home+"/arguments"), 0, "2: node1")
	if files := r.nodes[0].Must(t, "find", home, "-type", "f"); files != "" {
		t.Errorf("with an installed program, it wrote %s", files)
	}
	expect(t, r.dmg(t, installed+"/opt/none/daos_server"), 1, "has no program at")
	expect(t, r.dmg(t, installed+"/bin/true"), 1, "is not Railyard's daos_server, so it was not run")
	expect(t, r.dmg(t, installed+"daos_server"), 2, "takes a path")
	expect(t, r.dmg(t, "-l node1 system query"), 2, "does not work with --ssh")
	expect(t, r.dmg(t, "-l node1,-oProxyCommand"+quickScan), 2, "hyphen")
	expect(t, r.dmg(t, quickScan), 2, "name hosts with -l")
}

func TestNoProcessOutlivesDmgOrItsConnection(t *testing.T) {
	t.Parallel() // it mostly waits
	r := newRig(t, 2)
	// The loader waits for a writer to this library, which keeps a call and a child of the program open.
	for _, node := range r.nodes {
		node.Must(t, "mkfifo", "/run/libucp.so.0")
		put(t, node, home+"/.bashrc", "644", "export LD_LIBRARY_PATH=/run\n")
	}
	startScan := func() *testbed.Process {
		dmg := r.admin.Start(t, r.command(t, "-l node[1-2] --timeout 1h network scan -p ucx+tcp")...)
		testbed.WaitFor(t, "both probes", func() bool { return strings.Count(r.processes(t), "railyard-probe") == 2 })
		return dmg
	}
	startScan().Signal(t, syscall.SIGKILL)
	r.awaitNoProcess(t)

	dmg := startScan()
	dmg.Signal(t, syscall.SIGINT)
	expect(t, dmg.Wait(t), 1, "node[1-2] interrupted")
	r.awaitNoProcess(t)

	// Neither end is told of a pulled cable. What remains is OpenSSH's, which has its own keep-alive.
	dmg = startScan()
	r.network.SetCarrier(t, r.admin, "mgmt0", false)
	testbed.WaitFor(t, "the hosts' programs to end", func() bool {
		left := r.processes(t)
		return !strings.Contains(left, "stdio") && !strings.Contains(left, "railyard-probe")
	})
	r.network.SetCarrier(t, r.admin, "mgmt0", true)
	expect(t, dmg.Wait(t), 1, "node[1-2] the login ended before the answer came")
}
