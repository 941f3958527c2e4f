package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// DocRows reads the tables of a page under docs/reference: by the `name` in a row's first cell, its other cells.
func DocRows(t *testing.T, page string) map[string][]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), "docs", "reference", page))
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		if row, ok := strings.CutPrefix(strings.TrimSuffix(line, " |\n"), "| `"); ok {
			if name, rest, ok := strings.Cut(row, "` | "); ok {
				rows[name] = strings.Split(rest, " | ")
			}
		}
	}
	return rows
}
