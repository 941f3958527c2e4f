package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Home is the ordinary user's home on each host that has Logins.
const Home = "/home/tester"

// Logins gives hosts real OpenSSH and the ordinary user "tester". The user "cshell" is the same with another shell.
// The hosts get an /etc, a /home and keys of their own, so nothing of this machine's is used or changed.
type Logins struct {
	UID int // of the users, and of no other process on this machine
	dir string
}

var loginCount atomic.Int32

const setUpHost = `
	mount -t overlay overlay -o "lowerdir=$0/etc:/etc" /etc
	for folder in /etc/daos /home /run; do mount -t tmpfs -o mode=755 tmpfs $folder; done
	mkdir /run/sshd
	install -d -o "$1" -g "$1" ` + Home

const sshdConfig = `HostKey %s/host_key
AuthorizedKeysFile /etc/ssh/test_keys
AuthenticationMethods publickey
AllowUsers root tester cshell
Subsystem sftp internal-sftp
UsePAM no
PidFile none
LogLevel ERROR
`

// NewLogins makes the keys and the files. The names node1 to nodeN stand for the addresses that begin with subnet,
// such as "192.168.0.".
func NewLogins(t testing.TB, subnet string, nodes int) *Logins {
	t.Helper()
	Long(t)
	NeedTool(t, "ssh")
	l := &Logins{UID: 1<<24 + os.Getpid()<<8 + int(loginCount.Add(1))%256, dir: t.TempDir()}
	hosts := []byte("127.0.0.1 localhost\n")
	for n := 1; n <= nodes; n++ {
		hosts = fmt.Appendf(hosts, "%s%d node%[2]d\n", subnet, n)
	}
	for name, content := range map[string]string{
		"etc/hosts":         string(hosts),
		"etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
		"etc/passwd": fmt.Sprintf("root:*:0:0::/root:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n"+
			"tester:*:%d:%[1]d::%s:/bin/bash\ncshell:*:%[1]d:%[1]d::%[2]s:/bin/csh\n", l.UID, Home),
		"etc/daos/.keep":     "",
		"etc/ssh/ssh_config": "",
		"sshd_config":        fmt.Sprintf(sshdConfig, l.dir),
	} {
		path := filepath.Join(l.dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
	Local(t).Sh(t, "cd "+l.dir+`
		for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		install -m 644 user_key.pub etc/ssh/test_keys`)
	return l
}

// AddClient gives a host the user, with a key that every node accepts.
func (l *Logins) AddClient(t testing.TB, h *Host) {
	t.Helper()
	h.Must(t, "sh", "-ec", setUpHost, l.dir, fmt.Sprint(l.UID))
	h.Sh(t, fmt.Sprintf(`mkdir %[1]s/.ssh; cd %[1]s/.ssh; cp %[2]s/user_key id_ed25519
		echo "node* $(cat %[2]s/host_key.pub)" >known_hosts; chown -R tester .`, Home, l.dir))
}

// AddNode gives a host the user and an sshd. Each login gets the NAME=value entries of env.
func (l *Logins) AddNode(t testing.TB, h *Host, env ...string) {
	t.Helper()
	h.Must(t, "sh", "-ec", setUpHost, l.dir, fmt.Sprint(l.UID))
	sshd := []string{NeedTool(t, "sshd"), "-D", "-e", "-f", l.dir + "/sshd_config"}
	if len(env) > 0 {
		sshd = append(sshd, "-o", "SetEnv "+strings.Join(env, " "))
	}
	h.Start(t, sshd...)
	h.WaitForPort(t, 22)
}

// AsUser is a command line that runs in the ordinary user's home.
func (l *Logins) AsUser(command ...string) []string {
	id := fmt.Sprint(l.UID)
	return append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "env", "-C", Home, "HOME=" + Home},
		command...)
}

// Put writes a file on a host that has Logins, as the ordinary user's own.
func Put(t testing.TB, h *Host, path, mode, content string) {
	t.Helper()
	h.Must(t, "install", "-D", "-o", "tester", "-m", mode, WriteFile(t, "file", content), path)
}
