package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
)

// Shell quotes a name from sysfs or a config for a fix that is pasted into a shell.
func Shell(word string) string { return shellescape.Quote(word) }

// YAML quotes a name for a fix that is pasted into a config file.
func YAML(word string) string {
	plain := word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+") == ""
	if plain && strings.ContainsAny(word, "0123456789/+") && word[0] > '9' || word == "lo" {
		return word
	}
	return strconv.Quote(word) // Go's escapes are also YAML's
}

// Printable writes control characters, and those that reorder text, as escapes.
func Printable(text string) string {
	unsafe := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if unsafe(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Count gives "1 host" or "2 hosts".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
