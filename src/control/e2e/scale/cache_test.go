package scale

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// cachedHost is a namespace host on which a test sees what UCX said, and whether it was asked.
type cachedHost struct {
	*testbed.Host
	dir string // which every user may use
	// The system's UCX. A copy of its file with another last digit in its version gives another answer.
	system host.Library
}

func newCachedHost(t *testing.T) *cachedHost {
	testbed.SystemLibraries(t)
	dir, err := os.MkdirTemp("", "railyard-cache") //nolint:usetesting // other users cannot enter a t.TempDir
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	h := withVeths(t, testbed.NewNetwork(t), 2)
	h.Must(t, "sh", "-ec", `cd "$0"; mkdir -m 777 home cache loads lib; chmod 755 .`, dir)
	c := &cachedHost{Host: h.With("HOME="+dir+"/home", "XDG_CACHE_HOME="+dir+"/cache"), dir: dir}
	c.system = c.askedOnce(t, c.Host)
	return c
}

// run returns what daos_server printed, and how many children it started.
func (c *cachedHost) run(t *testing.T, h *testbed.Host, prefix []string, args string) (output string, children int) {
	t.Helper()
	// The loader writes a file for each process.
	traced := []string{"env", "LD_DEBUG=files", "LD_DEBUG_OUTPUT=" + c.dir + "/loads/of", testbed.Server(t)}
	output = h.Must(t, slices.Concat(prefix, traced, strings.Fields(args))...)
	logs, _ := filepath.Glob(c.dir + "/loads/*")
	for _, path := range logs {
		log, _ := os.ReadFile(path)
		if bytes.Contains(log, []byte("railyard-probe")) {
			children++
		}
		must(t, os.Remove(path))
	}
	return output, children
}

// askedOnce returns UCX's answer, which must be new the first time and cached the second.
func (c *cachedHost) askedOnce(t *testing.T, h *testbed.Host, prefix ...string) host.Library {
	t.Helper()
	first, asked := c.run(t, h, prefix, "network snapshot --ignore-config")
	second, askedAgain := c.run(t, h, prefix, "network snapshot --ignore-config")
	if asked == 0 || askedAgain != 0 || first != second {
		t.Fatalf("the first run started %d children and the second %d; their difference:\n%s",
			asked, askedAgain, cmp.Diff(first, second))
	}
	facts, err := host.ReadSnapshot(strings.NewReader(first))
	must(t, err)
	return *facts.Answers[0].UCX
}

// plant writes the system's UCX into a folder under dir, over the file that may be there, and returns its new version.
func (c *cachedHost) plant(t *testing.T, folder, mark string) (version string) {
	t.Helper()
	library, err := os.ReadFile(c.system.Path)
	must(t, err)
	version = c.system.Version[:len(c.system.Version)-1] + mark
	must(t, os.MkdirAll(filepath.Join(c.dir, folder), 0o755))
	path := filepath.Join(c.dir, folder, "libucp.so.0")
	must(t, os.WriteFile(path, bytes.ReplaceAll(library, []byte(c.system.Version+"\x00"), []byte(version+"\x00")), 0o644))
	testbed.Local(t).Must(t, "touch", "--reference", c.system.Path, path) // as a package manager would
	return version
}

func (c *cachedHost) wantVersion(t *testing.T, h *testbed.Host, want string, prefix ...string) {
	t.Helper()
	if got := c.askedOnce(t, h, prefix...).Version; got != want {
		t.Fatalf("UCX is said to be %q, want %q", got, want)
	}
}

func TestRepeatedScanStartsNoChild(t *testing.T) {
	t.Parallel()
	c := newCachedHost(t)
	const scan = "network scan --ignore-config -p all"
	first, _ := c.run(t, c.Host, nil, scan)
	check := func(when, args string, want int) {
		t.Helper()
		if output, children := c.run(t, c.Host, nil, args); children != want || output != first {
			t.Errorf("%s: %d children, want %d; equal output: %v", when, children, want, output == first)
		}
	}
	check("repeated", scan, 0)
	check("--rescan", scan+" --rescan", 2)
	c.Sh(t, `for f in "$XDG_CACHE_HOME"/railyard/probe/*; do truncate -s 40 "$f"; done`)
	check("torn files", scan, 2)
	c.Sh(t, `chown 65534 "$XDG_CACHE_HOME"/railyard/probe/*`)
	check("another user's files", scan, 2)
	check("after those", scan, 0)
	c.Sh(t, `mount -t tmpfs -o ro tmpfs "$XDG_CACHE_HOME"`)
	check("a cache that cannot be written", scan, 2)
}

func TestCacheFollowsTheKernel(t *testing.T) {
	t.Parallel()
	c := newCachedHost(t)
	for _, step := range []struct{ change, devices string }{
		{"ip link set v1 down; ip link set v1 name v7 up", "lo v0 v7"},
		{"ip address flush dev v7", "lo v0"},
		{"ip link del v0", "lo"},
	} {
		c.Sh(t, "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; "+step.change) // no address comes by itself
		testbed.WaitFor(t, "the links to settle", func() bool {
			return !strings.Contains(c.Must(t, "ip", "link", "show", "up"), "NO-CARRIER")
		})
		var devices []string
		for _, offer := range c.askedOnce(t, c.Host).Offers {
			devices = append(devices, offer.Device)
		}
		if got := strings.Join(devices, " "); got != step.devices {
			t.Errorf("after %q UCX offers %q, want %q", step.change, got, step.devices)
		}
	}
}

func TestCacheFollowsTheLibraryFiles(t *testing.T) {
	t.Parallel()
	c := newCachedHost(t)
	h := c.With("LD_LIBRARY_PATH=" + c.dir + "/lib")
	c.wantVersion(t, h, c.system.Version)
	c.wantVersion(t, h, c.plant(t, "lib", "a"))
	c.wantVersion(t, h, c.plant(t, "lib", "b")) // the same inode, size and time of modification
	must(t, os.Remove(c.dir+"/lib/libucp.so.0"))
	c.wantVersion(t, h, c.system.Version)
}

func TestCacheFollowsTheLoadersCache(t *testing.T) {
	t.Parallel()
	c := newCachedHost(t)
	a, b := c.plant(t, "a", "a"), c.plant(t, "b", "b")
	// The mounts are the namespace's own.
	c.Must(t, "sh", "-ec", `cd "$0"; ln -s a current; mount -t tmpfs tmpfs /var/cache
		"$1" -X -C "$0/ld.so.cache" "$0/current"; mount --bind ld.so.cache /etc/ld.so.cache`,
		c.dir, testbed.NeedTool(t, "ldconfig"))
	c.wantVersion(t, c.Host, a)
	c.Must(t, "ln", "-sfn", "b", c.dir+"/current")
	c.wantVersion(t, c.Host, b)
}

func TestCacheFollowsTheEnvironment(t *testing.T) {
	t.Parallel()
	c := newCachedHost(t)
	c.wantVersion(t, c.With("LD_LIBRARY_PATH="+c.dir+"/a"), c.plant(t, "a", "a"))
	const name = "UCX_TCP_TX_SEG_SIZE"
	if got := c.askedOnce(t, c.With(name+"=16K")).Configured[name]; got != "16K" {
		t.Errorf("from the environment, %s is %q", name, got)
	}
	c.Sh(t, `echo `+name+`=32K >"$HOME/ucx.conf"`)
	if got := c.askedOnce(t, c.Host).Configured[name]; got != "32K" {
		t.Errorf("from ucx.conf, %s is %q", name, got)
	}
}

func TestCacheFollowsTheUser(t *testing.T) {
	t.Parallel()
	c := newCachedHost(t)
	private := c.plant(t, "lib", "a")
	h := c.With("LD_LIBRARY_PATH=" + c.dir + "/lib")
	c.Must(t, "sh", "-ec", `cd "$0"; chown 0:4242 lib/libucp.so.0; chmod 640 lib/libucp.so.0`, c.dir)
	c.wantVersion(t, h, private)
	c.Must(t, "chmod", "-R", "a+rwX", c.dir+"/cache")
	nobody := []string{testbed.NeedTool(t, "setpriv"), "--reuid=65534", "--regid=65534"}
	c.wantVersion(t, h, c.system.Version, append(nobody, "--clear-groups")...)
	c.wantVersion(t, h, private, append(nobody, "--groups=4242")...)
	c.wantVersion(t, h, private, limited("-l 32", append(nobody, "--groups=4242")...)...)
}
