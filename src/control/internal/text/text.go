// Package text quotes, sorts and counts the names that appear in messages.
package text

import (
	"strings"

	"github.com/maruel/natural"
)

// CompareNames is natural order: mlx5_2 comes before mlx5_10.
func CompareNames(a, b string) int {
	switch {
	case natural.Less(a, b):
		return -1
	case natural.Less(b, a):
		return 1
	}
	return strings.Compare(a, b)
}

// Valid makes bytes from the kernel or a program fit for JSON and protobuf, which carry only UTF-8.
func Valid(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
