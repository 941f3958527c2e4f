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

	"github.com/railyard-hpc/railyard/src/control/internal/host"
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

func newEntry(q question, r reply, world string) entry {
	paths := sources(q.Env, r)
	return entry{r.Library, world, paths, stamps(paths), time.Now()}
}

func (e entry) valid(world string) bool {
	return e.World == world && e.Stamps == stamps(e.Paths) && (e.Answer.Failure == "" || time.Since(e.taken) < failureMemory)
}

// worldOf digests the facts, the boot, the namespaces and the user with their limits.
func worldOf(facts *host.Facts) string {
	groups, _ := os.Getgroups()
	return digest(struct {
		Facts   *host.Facts
		Machine string
		IDs     []int
		Memlock *int64
	}{facts, Machine(), append(groups, os.Geteuid(), os.Getegid()), memlock()})
}

// sources lists what was loaded, and each place where a new file would be loaded or read instead.
func sources(env []string, r reply) []string {
	paths := []string{
		"/proc/self/exe", "/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/libfabric.conf", "/etc/ucx/ucx.conf", "/ucx.conf",
		"/etc/libibverbs.d", "/dev/infiniband", "/sys/class/net",
	}
	for _, file := range r.Loaded {
		paths = append(paths, file, filepath.Dir(file))
	}
	if r.Library.Path != "" {
		for _, near := range []string{"ucx", "libfabric", "libibverbs", "../etc/ucx/ucx.conf", "../etc/libfabric.conf", "../etc/libibverbs.d"} {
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

func stamps(paths []string) string {
	states := make([][5]int64, len(paths))
	for i, path := range paths {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil {
			states[i] = [5]int64{int64(st.Dev), int64(st.Ino), st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
		}
	}
	return digest(states)
}

func digest[T any](value T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value)
	return hex.EncodeToString(hash.Sum(nil))
}

// load reads a cached entry. A file that another user could have written is not believed.
func load(dir string, q question) (e entry) {
	path := filepath.Join(dir, digest(q)+".json")
	var st unix.Stat_t
	if dir == "" || unix.Lstat(path, &st) != nil || int(st.Uid) != os.Geteuid() {
		return entry{}
	}
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &e) != nil {
		return entry{}
	}
	return e
}

// save does its best: without a cache, scans are only slower.
func save(dir string, q question, e entry) {
	if data, err := json.Marshal(e); dir != "" && err == nil && e.Answer.Failure == "" && os.MkdirAll(dir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(dir, digest(q)+".json"), data, 0o600) // a torn file does not parse, and is a miss
	}
}
