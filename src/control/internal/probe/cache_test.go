package probe

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

var ucxQuestion = question{Library: provider.UCX}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnAnswerIsNotKeptIfItsFileChangedMeanwhile(t *testing.T) {
	library := filepath.Join(t.TempDir(), "libucp.so.0")
	must(t, os.WriteFile(library, nil, 0o600))
	answer := reply{Loaded: []string{library}}
	if newEntry(ucxQuestion, answer, "world", time.Now().Add(-time.Minute)).valid("world") {
		t.Error("an answer is kept although its library was written after the question")
	}
	if e := newEntry(ucxQuestion, answer, "world", time.Now()); !e.valid("world") || e.valid("another world") {
		t.Error("an answer must hold in its own world, and only there")
	}
}

func TestAFailureIsRememberedBrieflyAndNeverSaved(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		e := newEntry(ucxQuestion, reply{Library: host.Library{Failure: "it hung"}}, "world", time.Now())
		if save(dir, ucxQuestion, e); !e.valid("world") || load(dir, ucxQuestion).World != "" {
			t.Error("a failure must hold for the callers behind it, in memory only")
		}
		if time.Sleep(failureMemory); e.valid("world") {
			t.Error("a failure is never tried again")
		}
	})
}

func TestOnlyPrivateCacheFilesAreBelieved(t *testing.T) {
	dir, e := t.TempDir(), entry{World: "world"}
	path, elsewhere := cacheFile(dir, ucxQuestion), filepath.Join(dir, "elsewhere")
	if save(dir, ucxQuestion, e); load(dir, ucxQuestion).World != e.World {
		t.Fatal("a saved entry does not load")
	}
	must(t, os.Chmod(path, 0o666))
	if load(dir, ucxQuestion).World != "" {
		t.Error("a file that anyone can write is believed")
	}
	must(t, os.Remove(path))
	const planted = `{"World":"planted"}`
	must(t, os.WriteFile(elsewhere, []byte(planted), 0o600))
	must(t, os.Symlink(elsewhere, path))
	if load(dir, ucxQuestion).World != "" {
		t.Error("a link is followed")
	}
	save(dir, ucxQuestion, e)
	if kept, _ := os.ReadFile(elsewhere); string(kept) != planted || load(dir, ucxQuestion).World != e.World {
		t.Error("saving must replace the link, and not write through it")
	}
}

func FuzzCacheFile(f *testing.F) {
	f.Add([]byte(`{"Answer":{"version":"1.22.0"},"World":"another world","Paths":["/"],"Stamps":"0"}`))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(cacheFile(dir, ucxQuestion), data, 0o600))
		if load(dir, ucxQuestion).valid(digest("world")) {
			t.Error("a damaged file is believed")
		}
	})
}
