package finding

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestEveryCodeOfTheManualCanBeIgnored(t *testing.T) {
	listed := slices.Sorted(maps.Keys(testbed.DocRows(t, "checks.md")))
	if diff := cmp.Diff(listed, slices.Sorted(slices.Values(checkCodes))); diff != "" {
		t.Errorf("checkCodes differs from docs/reference/checks.md:\n%s", diff)
	}
}

func FuzzParseCode(f *testing.F) {
	f.Add(" [Map_Count] ")
	f.Add("socket-bufers")
	f.Fuzz(func(t *testing.T, typed string) {
		code, known := ParseCode(typed)
		again, _ := ParseCode(string(code))
		if known && (again != code || !strings.Contains(SuggestCode(typed), string(code))) {
			t.Errorf("%q is read as %q, and that as %q", typed, code, again)
		}
	})
}
