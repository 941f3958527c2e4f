package scale

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var heldLogins = flag.Int("logins", 100, "how many logins dmg has to hold at once")

// localLogins is a dmg whose hosts are shells on h, with one home. Each runs the script first, with its name as $1.
func localLogins(t testing.TB, h *testbed.Host, hosts int, script string) job {
	command := testbed.WriteFile(t, "login", "#!/bin/sh\n"+script+"\nexec \"$2\"\n")
	must(t, os.Chmod(command, 0o755))
	return job{
		on:      h.With("HOME="+t.TempDir(), "XDG_CACHE_HOME="),
		command: []string{testbed.Dmg(t), "--ssh-command", command, "-l", fmt.Sprintf("node[1-%d]", hosts)},
	}
}

// No host has this interface, so each is asked for its ports and none sends traffic.
var testWithoutPorts = command{args: "network test -p builtin+tcp --interfaces absent0 --timeout 10m"}

// running counts the programs that have their login's process id in the file.
func running(file string) (count int) {
	ids, _ := os.ReadFile(file)
	for id := range strings.FieldsSeq(string(ids)) {
		if line, _ := os.ReadFile("/proc/" + id + "/cmdline"); strings.Contains(string(line), "\x00stdio\x00") {
			count++
		}
	}
	return count
}

func TestATestHoldsEveryLoginAtOnce(t *testing.T) {
	h, dir := testbed.NewNetwork(t).Host(t, "admin"), t.TempDir()
	ids, gate := filepath.Join(dir, "ids"), filepath.Join(dir, "gate")
	h.Must(t, "mkfifo", gate)
	// One more host keeps dmg waiting, so that the others can be counted.
	hosts := *heldLogins
	logins := localLogins(t, h, hosts, fmt.Sprintf(`echo $$ >>%s; [ "$1" != node%d ] || cat %s`, ids, hosts, gate))
	dmg := logins.on.Start(t, limited("-Sn 64", logins.with(testWithoutPorts, "").command...)...)
	for reached := 0; reached < hosts-1; {
		reached = min(reached+50, hosts-1)
		testbed.WaitFor(t, fmt.Sprint(reached, " logins"), func() bool { return running(ids) >= reached })
	}
	t.Logf("dmg holds %d logins in %.0f MiB", hosts, dmg.PeakMiB(t))
	must(t, os.WriteFile(gate, nil, 0))
	result := dmg.Wait(t)
	expect(t, result, 1, fmt.Sprintf(`node[1-%d]: this host has no interface "absent0"`, hosts))
	if left := running(ids); left > 0 {
		t.Errorf("%d programs outlived dmg", left)
	}
}

func TestLowLimitsOfTheUser(t *testing.T) {
	h, ids := withVeths(t, testbed.NewNetwork(t), 2), testbed.WriteFile(t, "ids", "")
	logins := localLogins(t, h, 20, "echo $$ >>"+ids)
	test := logins.with(testWithoutPorts, "").command
	expect(t, logins.on.Run(t, limited("-n 64", test...)...), 2, "need 196 open files", "raise `ulimit -n`")
	asNobody := []string{"setpriv", "--reuid", "16777215", "prlimit", "--nproc=64"} // root has no such limit
	expect(t, logins.on.Run(t, append(asNobody, test...)...), 2, "need 104 processes", "raise `ulimit -u`")
	if started, _ := os.ReadFile(ids); len(started) > 0 {
		t.Errorf("it logged in before it refused")
	}
	expect(t, logins.on.Run(t, limited("-n 196", test...)...), 1, "node[1-20]: this host has no interface")

	// A scan needs no more than a few logins at a time.
	scan := logins.with(command{args: "network scan -p builtin+tcp"}, "").command
	expect(t, logins.on.Run(t, limited("-n 64", scan...)...), 0, "node[1-20]")
}
