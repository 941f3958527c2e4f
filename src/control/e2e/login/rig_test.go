// Package login tests `dmg --ssh` against real OpenSSH, with an sshd in each namespace and an ordinary user.
package login

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	home  = "/home/tester"
	cache = home + "/.cache/railyard"
)

// rig is a login node and hosts node1, node2 and so on, each with a management port and two rails.
// They have an /etc, a /home and keys of their own, so nothing of this machine's is used or changed.
type rig struct {
	network *testbed.Network
	admin   *testbed.Host
	nodes   []*testbed.Host // nodes[0] is node1
	uid     int             // of the users, and of no other process on this machine
	dir     string
}

var rigs atomic.Int32

// setUpHost gives a host the rig's files. The user "cshell" is "tester" with another login shell.
const setUpHost = `
	mount -t overlay overlay -o "lowerdir=$0/etc:/etc" /etc
	for folder in /etc/daos /home /run; do mount -t tmpfs -o mode=755 tmpfs $folder; done
	mkdir /run/sshd
	install -d -o "$1" -g "$1" ` + home

const sshdConfig = `HostKey %s/host_key
AuthorizedKeysFile /etc/ssh/test_keys
AuthenticationMethods publickey
AllowUsers tester cshell
UsePAM no
PidFile none
LogLevel ERROR
`

func newRig(t testing.TB, size int) *rig {
	t.Helper()
	testbed.Long(t)
	testbed.NeedTool(t, "ssh")
	r := &rig{network: testbed.NewNetwork(t), dir: t.TempDir(), uid: 1<<24 + os.Getpid()<<6 + int(rigs.Add(1))%64}
	hosts := []byte("127.0.0.1 localhost\n")
	for n := 1; n <= size+1; n++ { // the last is for a test's own use
		hosts = fmt.Appendf(hosts, "192.168.0.%d node%[1]d\n", n)
	}
	r.write(t, "etc/hosts", string(hosts))
	r.write(t, "etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
	r.write(t, "etc/passwd", fmt.Sprintf("root:*:0:0::/root:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n"+
		"tester:*:%d:%[1]d::%s:/bin/bash\ncshell:*:%[1]d:%[1]d::%[2]s:%s\n", r.uid, home, testbed.NeedTool(t, "csh")))
	r.write(t, "etc/daos/.keep", "")
	r.write(t, "etc/ssh/ssh_config", "")
	r.write(t, "sshd_config", fmt.Sprintf(sshdConfig, r.dir))
	testbed.Local(t).Sh(t, "cd "+r.dir+`
		for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		install -m 644 user_key.pub etc/ssh/test_keys`)

	r.admin = r.addHost(t, "admin", 250)
	r.admin.Sh(t, fmt.Sprintf(`mkdir %[1]s/.ssh; cd %[1]s/.ssh; cp %[2]s/user_key id_ed25519
		echo "node* $(cat %[2]s/host_key.pub)" >known_hosts; chown -R tester .`, home, r.dir))
	for n := 1; n <= size; n++ {
		node := r.addHost(t, fmt.Sprint("node", n), n)
		r.network.Plug(t, node, "rail0", "switch0", fmt.Sprintf("10.0.0.%d/24", n))
		r.network.Plug(t, node, "rail1", "switch1", fmt.Sprintf("10.0.1.%d/24", n))
		node.Start(t, testbed.NeedTool(t, "sshd"), "-D", "-e", "-f", r.dir+"/sshd_config")
		node.WaitForPort(t, 22)
		r.nodes = append(r.nodes, node)
	}
	return r
}

func (r *rig) write(t testing.TB, name, content string) {
	t.Helper()
	path := filepath.Join(r.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) addHost(t testing.TB, name string, number int) *testbed.Host {
	t.Helper()
	h := r.network.Host(t, name)
	h.Must(t, "sh", "-ec", setUpHost, r.dir, fmt.Sprint(r.uid))
	r.network.Plug(t, h, "mgmt0", "management", fmt.Sprintf("192.168.0.%d/24", number))
	return h
}

// shareHome gives all nodes one empty home.
func (r *rig) shareHome(t testing.TB) {
	t.Helper()
	shared := t.TempDir()
	for _, node := range r.nodes {
		node.Sh(t, fmt.Sprintf("mount --bind %s %s; chown tester %[2]s", shared, home))
	}
}

// asUser is a command line that runs in the ordinary user's home.
func (r *rig) asUser(command ...string) []string {
	id := fmt.Sprint(r.uid)
	return append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "env", "-C", home, "HOME=" + home},
		command...)
}

// command is the command line of `dmg --ssh`, with more words.
func (r *rig) command(t testing.TB, words string) []string {
	return r.asUser(slices.Concat([]string{testbed.Dmg(t), "--ssh"}, strings.Fields(words))...)
}

func (r *rig) dmg(t testing.TB, words string) testbed.Result {
	t.Helper()
	return r.admin.Run(t, r.command(t, words)...)
}

// put writes a file on a host, as the ordinary user's own.
func put(t testing.TB, h *testbed.Host, path, mode, content string) {
	t.Helper()
	h.Must(t, "install", "-D", "-o", "tester", "-m", mode, testbed.WriteFile(t, "file", content), path)
}

// processes lists the command lines of the ordinary user on all hosts.
func (r *rig) processes(t testing.TB) string {
	t.Helper()
	listed := testbed.Local(t).Run(t, testbed.NeedTool(t, "ps"), "-ww", "-o", "stat=,args=", "-u", fmt.Sprint(r.uid))
	isZombie := func(line string) bool { return strings.HasPrefix(line, "Z") }
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(listed.Stdout)), isZombie), "")
}

func (r *rig) awaitNoProcess(t testing.TB) {
	t.Helper()
	testbed.WaitFor(t, "the user's processes to end", func() bool { return r.processes(t) == "" })
}

// expect checks a command's exit status, and that it wrote each text. Runs of spaces count as one.
func expect(t testing.TB, result testbed.Result, status int, texts ...string) {
	t.Helper()
	output := strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
	missing := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(output, text) })
	if result.Status != status || len(missing) > 0 {
		t.Errorf("want exit status %d and %q, got %.6000s", status, missing, result)
	}
}
