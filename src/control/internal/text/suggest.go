package text

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the candidate that word is most likely a misspelling of.
func Closest(word string, candidates []string) (string, bool) {
	best, limit := "", min(2+len(word)/6, 5)
	for _, candidate := range candidates {
		if len(word) >= len(candidate)+limit || len(candidate) >= len(word)+limit {
			continue
		}
		typed, meant := strings.ToLower(word), strings.ToLower(candidate)
		d := levenshtein.ComputeDistance(typed, meant)
		if d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(typed))), slices.Sorted(slices.Values([]byte(meant)))) {
			d = 1 // two swapped letters are one slip
		}
		if d < limit {
			best, limit = candidate, d
		}
	}
	return best, best != ""
}
