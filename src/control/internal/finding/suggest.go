package finding

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the candidate that word is most likely a misspelling of.
func Closest(word string, candidates []string) (string, bool) {
	best, limit := "", min(2+(len(word)+2)/6, 5) // two swapped letters count as two edits
	for _, candidate := range candidates {
		if len(word) >= len(candidate)+limit || len(candidate) >= len(word)+limit {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); d < limit {
			best, limit = candidate, d
		}
	}
	return best, best != ""
}
