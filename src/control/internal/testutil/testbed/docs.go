package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Page reads a file of the manual, by its path from the top of the checkout.
func Page(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), name))
	check(t, err)
	return string(text)
}

// DocRows reads the tables of a page under docs/reference: by the `name` in a row's first cell, its other cells.
func DocRows(t *testing.T, page string) map[string][]string {
	t.Helper()
	rows := map[string][]string{}
	for line := range strings.Lines(Page(t, "docs/reference/"+page)) {
		if row, ok := strings.CutPrefix(strings.TrimSuffix(line, " |\n"), "| `"); ok {
			if name, rest, ok := strings.Cut(row, "` | "); ok {
				rows[name] = strings.Split(rest, " | ")
			}
		}
	}
	return rows
}
