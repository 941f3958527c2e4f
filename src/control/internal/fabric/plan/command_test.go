package plan

import (
	"slices"
	"strings"
	"testing"
)

func TestExpandCommand(t *testing.T) {
	environ := []string{"D_PORT=31416", "EMPTY=", "TRICK=$(D_PORT) a=b"}
	for word, want := range map[string]string{
		"$(D_PORT)":               "31416",
		"-p=$(D_PORT),$(D_PORT)x": "-p=31416,31416x",
		"<$(EMPTY)>":              "<>",
		"$(TRICK)":                "$(D_PORT) a=b",
		"$(UNKNOWN) $() $(D_PORT": "$(UNKNOWN) $() $(D_PORT",
		"$$(D_PORT)":              "$(D_PORT)",
		"$$$(D_PORT)":             "$31416",
		"echo $$ $D_PORT $(date)": "echo $$ $D_PORT $(date)",
	} {
		if got := ExpandCommand([]string{word}, environ); !slices.Equal(got, []string{want}) {
			t.Errorf("%s gives %q, want %s", word, got, want)
		}
	}
}

func FuzzExpandCommand(f *testing.F) {
	f.Add("a$(B)$(", "$(A)")
	f.Fuzz(func(t *testing.T, word, value string) {
		if got := ExpandCommand([]string{word}, nil)[0]; got != word && !strings.Contains(word, "$$(") {
			t.Errorf("without variables, %q became %q", word, got)
		}
		if got := ExpandCommand([]string{"$(A)"}, []string{"A=" + value})[0]; got != value {
			t.Errorf("the value %q became %q", value, got)
		}
	})
}
