package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestHostsMustAgree(t *testing.T) {
	testbed.SystemLibraries(t)
	settings := func(timeout, key, env string) string {
		return fmt.Sprintf("provider: ofi+tcp;ofi_rxm\ncrt_timeout: %s\nfabric_auth_key: %s\nengine: env_vars: [%s]",
			timeout, key, env)
	}
	const key, otherKey, size = "secret-one", "secret-two", "FI_OFI_RXM_BUFFER_SIZE=8192"
	usual, larger := settings("60", key, size), settings("60", key, "FI_OFI_RXM_BUFFER_SIZE=32768")
	c := newCluster(t, usual)
	oddReplica, odd, good := c.nodes[0], c.nodes[4], c.nodes[1:4]

	// The odd ones come first, and one of them is a replica.
	oddReplica.settings, odd.settings = larger, larger
	odd.start(t)
	oddReplica.start(t)
	good[0].start(t)
	c.await(t, "starting", odd, oddReplica, good[0])
	good[1].start(t)
	good[2].start(t)
	c.await(t, "joined", good...)
	expectOutput(t, c.dmg(t, "system", "query"), 0,
		"node[1,5] contract differs: FI_OFI_RXM_BUFFER_SIZE is 32768 here and 8192 in the system")

	expectOutput(t, c.dmg(t, "system", "stop"), 0, "Rank Operation Result", "[0-9] stop OK")
	for _, other := range [][2]string{
		{settings("30", key, size), "CRT_TIMEOUT is 30 here and 60 in the system"},
		{settings("60", otherKey, size), "auth_key is digest"},
		{settings("60", key, size+", FI_OFI_RXM_USE_RNDV_WRITE=1"), "FI_OFI_RXM_USE_RNDV_WRITE is 1 here and unset"},
		{larger, "FI_OFI_RXM_BUFFER_SIZE is 32768"},
	} {
		odd.restart(t, other[0])
		odd.WaitForOutput(t, other[1])
		query := c.dmg(t, "-l", odd.ip, "system", "query", "-v", "--rank-hosts", "node5")
		expectOutput(t, query, 0, "/node5 Errored contract differs: "+other[1])
		if strings.Contains(query.Stdout+odd.Stderr(), "secret-") {
			t.Errorf("a key shows in %v or in the log", query)
		}
	}
	expectOutput(t, c.dmg(t, "system", "start"), 1, "start OK", "start contract differs", "failed ranks")
	if launches := slices.Concat(odd.launches(), oddReplica.launches()); len(launches) > 0 {
		t.Fatalf("engines were started against the contract: %v", launches)
	}

	// The documented way to change a setting brings the refused hosts in.
	expectOutput(t, c.dmg(t, "system", "stop"), 0)
	for _, n := range good {
		n.restart(t, larger)
	}
	c.await(t, "joined", c.nodes...)

	odd.stop(t, syscall.SIGKILL)
	c.await(t, "unresponsive", odd)
	expectOutput(t, c.dmg(t, "system", "query", "--not-ok"), 1, "Unresponsive", "node5 its server does not answer")
	expectOutput(t, c.dmg(t, "system", "exclude", "--rank-hosts", "node5"), 0, "updated ranks: ")
	c.await(t, "adminexcluded", odd)
}

// The control network is IPv6, beside the fabric.
// Replicas are listed by name, and each host's own name is loopback, as on Debian.
func TestControlAddresses(t *testing.T) {
	c := newCluster(t, "provider: builtin+tcp")
	for i, n := range c.nodes {
		n.ip = fmt.Sprintf("[fd00::%d]", i+1)
		c.network.Plug(t, n.Host, "ctl0", "control", fmt.Sprintf("fd00::%d/64", i+1))
		hosts := strings.Replace("fd00::1 node1\nfd00::2 node2\nfd00::3 node3\n", fmt.Sprint("fd00::", i+1), "127.0.1.1", 1)
		n.Must(t, "mount", "--bind", testbed.WriteFile(t, "hosts", hosts), "/etc/hosts")
		n.common = c.transport + "mgmt_svc_replicas: [node3, node1, node2]\n"
		switch i {
		case 0:
			n.ip = n.Name
		case 1, 2, 3:
			n.common += "control_iface: ctl0\n"
		}
		n.start(t)
	}
	c.await(t, "joined", c.nodes...)
	c.nodes[0].stop(t, syscall.SIGTERM) // the next leader has control_iface
	expectOutput(t, c.dmg(t, "system", "leader-query"), 0,
		"Replica Set: node1:10001, node2:10001, node3:10001 Unresponsive Replicas: node1:10001")
	for _, n := range c.nodes[1:3] {
		query := n.Run(t, testbed.Dmg(t), "-o", c.control, "-l", n.addr(), "system", "query", "--not-ok")
		expectOutput(t, query, 1, "Stopped")
	}
}

func TestAHostOutsideTheSystemIsNamed(t *testing.T) {
	c := newCluster(t, "provider: builtin+tcp")
	stray, misspelt := c.nodes[2], c.nodes[4]
	listed := stray.common
	stray.common, misspelt.common = c.transport, c.transport+"mgmt_svc_replicas: [nodee1]\n"
	misspelt.Must(t, "mount", "--bind", testbed.WriteFile(t, "resolv.conf", "nameserver 127.0.0.1\n"), "/etc/resolv.conf")
	startAll(t, c.nodes[0], c.nodes[1], c.nodes[3], misspelt)
	c.await(t, "joined", c.nodes[0], c.nodes[1], c.nodes[3])
	stray.start(t)
	testbed.WaitFor(t, "the stray engines", func() bool { return len(stray.running()) == 2 })
	misspelt.WaitForOutput(t, "not in touch with the system")
	expectOutput(t, c.dmg(t, "network", "check"), 1,
		"10.0.0.3: the holder of the system's record is 127.0.0.1:10001 (system ",
		"but 10.0.0.1:10001, 10.0.0.2:10001, 10.0.0.3:10001 (system ",
		"the replica 10.0.0.3:10001 has never joined", "10.0.0.5: the server is not in touch with its system", "nodee1")
	expectOutput(t, c.dmg(t, "-l", misspelt.ip, "--timeout", "3s", "system", "query"), 1,
		"nodee1:10001: the name does not resolve")

	// The message's way in leaves the others as they are.
	stray.common, misspelt.common = listed, listed
	misspelt.restart(t, misspelt.settings)
	stray.restart(t, stray.settings)
	stray.WaitForOutput(t, "system-changed")
	c.must(t, "system adopt --rank-hosts node3")
	c.await(t, "joined", c.nodes...)
	expectCodes(t, faults(t, c.admin, testbed.Dmg(t), "-o", c.control))
}

// Only an RDMA port has a traffic class.
func TestTrafficClassMustAgree(t *testing.T) {
	testbed.SystemLibraries(t)
	guest := testbed.Guests(t, 1)[0]
	var servers []*testbed.Process
	for i, class := range []int{106, 104} {
		config := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`
port: 1000%d
mgmt_svc_replicas: ["localhost:10001"]
socket_dir: /run/%[1]d
control_metadata: {path: /run/%[1]d}
provider: ucx+all
fabric: {traffic_class: %d}
engines: [{fabric_iface: eth0, fabric_iface_port: 3%[1]d416, command: [/bin/sleep, infinity]}]`, i+1, class))
		servers = append(servers, guest.Start(t, testbed.Server(t), "start", "-i", "-o", config))
		servers[i].WaitForOutput(t, []string{"joined the system", "no engine may start"}[i])
	}
	expectOutput(t, guest.Run(t, testbed.Dmg(t), "-i", "system", "query"), 0, "1 Errored",
		"UCX_IB_TRAFFIC_CLASS is 104 here and 106 in the system")
}

// lone is a server on this machine that is its own replica.
type lone struct {
	*testbed.Host
	dir, addr string
	iface     string // lo if empty
	engine    string // a command that sleeps if empty
}

// command gives the command line of a server on a new port.
func (l *lone) command(t *testing.T, name string) []string {
	port := testbed.FreePort(t)
	l.addr = fmt.Sprint("127.0.0.1:", port)
	return []string{testbed.Server(t), "start", "-i", "-o", testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`
name: %s
port: %d
socket_dir: %s
control_metadata: {path: %s}
provider: builtin+tcp
engines:
  - {fabric_iface: %s, fabric_iface_port: 31416, command: %s}
  - {fabric_iface: %[5]s, fabric_iface_port: 32416, command: %[6]s}`,
		name, port, shortDir(t), l.dir, cmp.Or(l.iface, "lo"), cmp.Or(l.engine, "[/bin/sleep, infinity]")))}
}

func (l *lone) dmg(t *testing.T, args ...string) testbed.Result {
	return l.Run(t, slices.Concat([]string{testbed.Dmg(t), "-i"}, args, []string{"-l", l.addr})...)
}

func (l *lone) start(t *testing.T) *testbed.Process {
	server := l.Start(t, l.command(t, "daos_server")...)
	l.awaitJoined(t)
	return server
}

func (l *lone) awaitJoined(t *testing.T) {
	testbed.WaitFor(t, "two joined ranks", func() bool {
		return strings.Contains(l.dmg(t, "system", "query").Stdout, "[0-1] Joined")
	})
}

func TestSystemCommands(t *testing.T) {
	notify, err := net.ListenPacket("unixgram", filepath.Join(shortDir(t), "notify"))
	if err != nil {
		t.Fatal(err)
	}
	defer notify.Close()
	l := &lone{Host: testbed.Local(t).With("NOTIFY_SOCKET=" + notify.LocalAddr().String()), dir: t.TempDir()}
	server := l.start(t)
	for _, step := range []struct {
		command string
		status  int
		want    string
	}{
		{"system query", 0, "Rank State ---- ----- [0-1] Joined"},
		{"system query -v -r 1", 0, "Rank UUID Control Address Fault Domain State Reason Interface Version"},
		{"system query -r 1-9", 1, "1 Joined [2-9] Unknown Rank dmg: non-existent ranks 2-9"},
		{"system query --not-ok", 0, "Query matches no ranks in system"},
		{"-j sys query", 0, `"providers": [ "builtin+tcp" ]`},
		{"system stop --force --ranks 1", 0, "1 stop OK"},
		{"system query --with-states Stopped,errored", 0, "---- ----- 1 Stopped"},
		{"-j system start", 0, `"Rank": 1, "Action": "start", "Errored": false, "Msg": "", "state": "joined"`},
		{"system exclude -r 0", 0, "updated ranks: 0"},
		{"system start -r 0", 1, "clear-exclude first"},
		{"system query", 0, "0 AdminExcluded 1 Joined"},
		{"system clear-exclude --rank-hosts localhost", 0, "updated ranks: 0-1"},
		{"system start", 0, "[0-1] start OK"},
		{"system leader-query", 0, "Current Leader: " + l.addr + " Replica Set: " + l.addr},
		{"-j system leader-query", 0, `"down_replicas": []`},
		{fmt.Sprintf("-l 127.0.0.1:%d system query", testbed.FreePort(t)), 0, "[0-1] Joined"},
		{"server-version", 0, "daos_server version "},
		{"system exclude", 2, "rank-hosts"},
		{"system stop -r 0 --rank-hosts a", 2, "rank-hosts"},
		{"system stop -r 3-1", 2, "not a rank"},
		{"system stop --ranks=", 2, "--ranks"},
		{"system query --with-states asleep", 2, "asleep"},
	} {
		t.Log("dmg", step.command)
		expectOutput(t, l.dmg(t, strings.Fields(step.command)...), step.status, step.want)
	}

	server.Signal(t, syscall.SIGTERM)
	expectOutput(t, server.Wait(t), 0)
	_ = notify.SetDeadline(time.Now().Add(time.Second))
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 256)
		if n, _, err := notify.ReadFrom(message); !strings.Contains(string(message[:n]), want) {
			t.Errorf("systemd was told %q, not %s: %v", message[:n], want, err)
		}
	}
}

func TestForcedStop(t *testing.T) {
	l := &lone{Host: testbed.Local(t), dir: t.TempDir()}
	l.engine = `[/bin/sh, -c, 'trap "" TERM; echo deaf; exec /bin/sleep infinity']`
	server := l.start(t)
	testbed.WaitFor(t, "two deaf engines", func() bool { return strings.Count(server.Stderr(), "deaf") >= 2 })
	expectOutput(t, l.dmg(t, "--timeout", "2s", "system", "stop"), 1, "[0-1] stop still stopping")
	expectOutput(t, l.dmg(t, "--timeout", "5s", "system", "stop", "--force"), 0, "[0-1] stop OK")
}

func TestStartPlansAfresh(t *testing.T) {
	network := testbed.NewNetwork(t)
	l := &lone{Host: network.Host(t, "moved"), dir: t.TempDir(), iface: "eth0"}
	network.Plug(t, l.Host, "eth0", "switch", "10.0.0.1/24")
	l.start(t)
	expectOutput(t, l.dmg(t, "system", "stop", "-r", "1"), 0)
	l.Must(t, "ip", "address", "flush", "dev", "eth0")
	expectOutput(t, l.dmg(t, "system", "start", "-r", "1"), 1, "eth0", "address")

	// The address family is part of the contract.
	l.Must(t, "ip", "address", "add", "fd00::1/64", "dev", "eth0")
	expectOutput(t, l.dmg(t, "system", "start"), 1, "0 start OK", "has changed from", "stop all of its ranks")
	expectOutput(t, l.dmg(t, "system", "stop"), 0)
	expectOutput(t, l.dmg(t, "system", "start"), 0, "[0-1] start OK")
	expectOutput(t, l.dmg(t, "-j", "system", "query"), 0, "builtin+tcp://[fd00::1]:31416", "builtin+tcp://[fd00::1]:32416")
	expectOutput(t, l.dmg(t, "network", "plan"), 0, "D_ADDR_FORMAT ipv6")
}

func TestServersOnOtherPortsNeedNoFolder(t *testing.T) {
	host := testbed.NewNetwork(t).Host(t, "crowded")
	host.Must(t, "mount", "-t", "tmpfs", "tmpfs", "/var/lib")
	for _, port := range []string{"10001", "10002"} {
		config := testbed.WriteFile(t, "daos_server.yml", "name: daos_server")
		host.Start(t, testbed.Server(t), "start", "-i", "-p", port, "-o", config).WaitForOutput(t, "joined the system")
	}
	host.Must(t, "test", "-d", "/var/lib/railyard/record", "-a", "-d", "/var/lib/railyard/port-10002/record")
}

func TestUnusableRecord(t *testing.T) {
	l := &lone{Host: testbed.Local(t), dir: t.TempDir()}
	server := l.start(t)
	before := parseMembers(l.dmg(t, "-j", "system", "query"))
	first := *l
	expectOutput(t, l.Run(t, l.command(t, "daos_server")...), 1, "is in use by another server")
	first.awaitJoined(t)
	server.Signal(t, syscall.SIGTERM)
	server.Wait(t)

	record := filepath.Join(l.dir, "railyard", "record")
	files := func() map[string]string {
		found := map[string]string{}
		for _, name := range []string{"identity.json", "raft.db"} {
			data, _ := os.ReadFile(filepath.Join(record, name))
			found[name] = string(data)
		}
		return found
	}
	write := func(files map[string]string) {
		for name, data := range files {
			if err := os.WriteFile(filepath.Join(record, name), []byte(data), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	sound := files()
	for _, c := range []struct{ system, file, old, with, want string }{
		{"other", "raft.db", "", "", `belongs to the system "daos_server", not to "other"`},
		{"daos_server", "identity.json", `"format":2`, `"format":3`, "has format 3, newer than"},
		{"daos_server", "raft.db", "builtin", "BUILTIN", "is damaged"},
	} {
		write(map[string]string{c.file: strings.ReplaceAll(sound[c.file], c.old, c.with)})
		changed := files()
		expectOutput(t, l.Run(t, l.command(t, c.system)...), 1, record, c.want)
		if !maps.Equal(files(), changed) {
			t.Errorf("the record that %s was changed", c.want)
		}
		write(sound)
	}
	l.start(t)
	if after := parseMembers(l.dmg(t, "-j", "system", "query")); after[1].UUID != before[1].UUID {
		t.Errorf("the members were %v, and are %v", before, after)
	}
}

func TestFullDisk(t *testing.T) {
	l := &lone{Host: testbed.NewNetwork(t).Host(t, "full"), dir: t.TempDir()}
	l.Must(t, "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", l.dir)
	fill := func() { l.Run(t, "cp", "/dev/zero", l.dir+"/filler") }
	free := func() { l.Must(t, "rm", l.dir+"/filler") }

	fill()
	expectOutput(t, l.Run(t, l.command(t, "daos_server")...), 1, "the disk is full")
	free()
	server := l.start(t)
	before := parseMembers(l.dmg(t, "-j", "system", "query"))

	fill()
	var result testbed.Result
	testbed.WaitFor(t, "a write to fail", func() bool {
		result = l.dmg(t, "--timeout", "3s", "system", "start")
		return result.Status != 0
	})
	expectOutput(t, result, 1, "the disk is full")
	server.WaitForOutput(t, "the disk is full")
	free()
	l.awaitJoined(t)
	if after := parseMembers(l.dmg(t, "-j", "system", "query")); !slices.Equal(before, after) {
		t.Errorf("the members were %v, and are %v", before, after)
	}
}
