package probe

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// failureMemory spares the callers queued behind a hung library from each waiting it out.
const failureMemory = 15 * time.Second

// entry is a library's answer and everything that could change it.
type entry struct {
	Answer host.Library
	World  string   // a digest of the kernel's facts and of who asked
	Paths  []string // the files and folders that the answer came from
	Stamps string   // a digest of their state
	taken  time.Time
}

// newEntry is never valid if a file has changed since the question was asked: the child may have read it before.
func newEntry(q question, r reply, world string, asked time.Time) entry {
	e := entry{Answer: r.Library, World: world, Paths: sources(q.Env, r), taken: time.Now()}
	states := stamp(e.Paths)
	now := time.Now().UnixNano()
	changedSinceAsked := func(s fileState) bool { return asked.UnixNano() <= s.Changed && s.Changed <= now }
	if !slices.ContainsFunc(states, changedSinceAsked) {
		e.Stamps = digest(states)
	}
	return e
}

func (e entry) valid(world string) bool {
	expired := e.Answer.Failure != "" && time.Since(e.taken) >= failureMemory
	return !expired && e.World == world && e.Stamps == digest(stamp(e.Paths))
}

// worldOf digests the facts, the boot, the namespaces and the user with their limits.
func worldOf(facts *host.Facts) string {
	groups, _ := os.Getgroups()
	ids := slices.Concat(groups, []int{os.Geteuid(), os.Getegid()})
	return digest(struct {
		Facts   *host.Facts
		Machine string
		Sysfs   uint64 // which mount: it may show another namespace's interfaces
		IDs     []int
		Memlock *int64
	}{facts, Machine(), stamp([]string{"/sys/class/net"})[0].Device, ids, memlock()})
}

// sources lists what was loaded, and each place where a new file would be loaded or read instead.
func sources(env []string, r reply) []string {
	paths := []string{
		"/proc/self/exe", "/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/libfabric.conf", "/etc/ucx/ucx.conf", "/ucx.conf",
		"/etc/libibverbs.d", "/dev/infiniband",
	}
	for _, file := range r.Loaded {
		file = "/" + strings.TrimPrefix(file, "/") // the child's working directory
		folder, _ := filepath.Split(file)          // not cleaned: a ".." may follow a link
		paths = append(paths, file, folder)
	}
	if r.Library.Path != "" {
		for _, near := range []string{
			"ucx", "libfabric", "libibverbs", "../etc/ucx/ucx.conf", "../etc/libfabric.conf", "../etc/libibverbs.d",
		} {
			paths = append(paths, filepath.Join(filepath.Dir(r.Library.Path), near))
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		for _, path := range filepath.SplitList(value) {
			if name == "HOME" || name == "UCX_CONFIG_DIR" {
				paths = append(paths, filepath.Join("/", path, "ucx.conf"))
			} else if strings.Contains(name, "_PATH") || strings.HasSuffix(name, "_DIR") {
				paths = append(paths, filepath.Join("/", path))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// fileState is zero for a file that this user cannot reach. No program can set Changed back.
type fileState struct {
	Device, Inode uint64
	Size, Changed int64
}

func stamp(paths []string) []fileState {
	states := make([]fileState, len(paths))
	for i, path := range paths {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil {
			states[i] = fileState{st.Dev, st.Ino, st.Size, st.Ctim.Nano()}
		}
	}
	return states
}

func digest[T any](value T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value)
	return hex.EncodeToString(hash.Sum(nil))
}

// cacheFile differs from host to host, since many may share one home.
func cacheFile(dir string, q question) string {
	hostname, _ := os.Hostname()
	return filepath.Join(dir, digest([]string{hostname, digest(q)})+".json")
}

// load reads a cached entry. A file that another user could have written is not believed.
func load(dir string, q question) (e entry) {
	if dir == "" {
		return entry{}
	}
	f, err := os.OpenFile(cacheFile(dir, q), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return entry{}
	}
	defer f.Close()
	var st unix.Stat_t
	trusted := unix.Fstat(int(f.Fd()), &st) == nil && int(st.Uid) == os.Geteuid() && st.Mode&0o022 == 0
	if !trusted || json.NewDecoder(f).Decode(&e) != nil {
		return entry{}
	}
	return e
}

// save does its best: without a cache, scans are only slower. A torn file does not parse, and is a miss.
func save(dir string, q question, e entry) {
	if dir == "" || e.Answer.Failure != "" || os.MkdirAll(dir, 0o700) != nil {
		return
	}
	// Under sudo the folder may be another user's, so never write through what is there.
	path := cacheFile(dir, q)
	_ = os.Remove(path)
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = json.NewEncoder(f).Encode(e)
		f.Close()
	}
}
