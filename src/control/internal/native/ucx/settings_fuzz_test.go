package ucx

import (
	"strings"
	"testing"
)

func FuzzVariableNames(f *testing.F) {
	f.Add("# inherits: UCX_IB_SL, UCX_RC_SL\nUCX_TLS=all\nUCX_=\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range variableNames(text) {
			if !strings.HasPrefix(name, prefix) || !strings.Contains(text, name) {
				t.Errorf("%q is no variable of the text", name)
			}
		}
	})
}
