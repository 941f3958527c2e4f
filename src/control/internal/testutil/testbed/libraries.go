package testbed

import (
	"os"
	"path/filepath"
	"testing"
)

// Libraries is one installation of UCX and libfabric.
type Libraries struct {
	// Prefix holds lib/ and bin/. It is empty for the system's pair.
	Prefix string
}

// SystemLibraries returns the distribution's pair, or skips the test.
func SystemLibraries(t testing.TB) Libraries {
	t.Helper()
	Long(t)
	NeedTool(t, "ucx_info")
	NeedTool(t, "fi_info")
	return Libraries{}
}

// CurrentLibraries returns the recent pair under RAILYARD_TEST_LIBS, or skips the test.
func CurrentLibraries(t testing.TB) Libraries {
	t.Helper()
	Long(t)
	prefix := os.Getenv("RAILYARD_TEST_LIBS")
	if prefix == "" {
		Skip(t, "needs RAILYARD_TEST_LIBS, a prefix with a recent UCX and libfabric")
	}
	return Libraries{Prefix: prefix}
}

// EachLibraries runs test once for each pair, as the subtests "system" and "current".
func EachLibraries(t *testing.T, test func(*testing.T, Libraries)) {
	t.Helper()
	t.Run("system", func(t *testing.T) { test(t, SystemLibraries(t)) })
	t.Run("current", func(t *testing.T) { test(t, CurrentLibraries(t)) })
}

// Current tells the recent pair from the system's.
func (l Libraries) Current() bool { return l.Prefix != "" }

// Env returns the NAME=value entries that make a program load this pair.
func (l Libraries) Env() []string {
	if !l.Current() {
		return nil
	}
	return []string{"LD_LIBRARY_PATH=" + filepath.Join(l.Prefix, "lib")}
}

// Tool returns the path of the pair's ucx_info, fi_pingpong or the like. Where
// the pair ships none it is the system's, which Env turns to the pair's library.
func (l Libraries) Tool(t testing.TB, name string) string {
	t.Helper()
	own := filepath.Join(l.Prefix, "bin", name)
	if _, err := os.Stat(own); l.Current() && err == nil {
		return own
	}
	return NeedTool(t, name)
}
