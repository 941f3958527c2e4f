package state

import (
	"slices"
	"testing"
)

func TestParseRanks(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "7": "7", "[0-3,7]": "[0-3,7]", "3, 1,2,2-4": "[1-4]", "0-4294967295,5": "[0-4294967295]",
		"a": "error", "3-1": "error", "1,": "error", "[]": "error", "-1": "error", "4294967296": "error", "[": "error",
	} {
		set, err := ParseRanks(text)
		got := set.Bracketed()
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestSplit(t *testing.T) {
	set, _ := ParseRanks("0,2-9,20-4294967295")
	present, absent := set.Split([]Rank{0, 1, 2, 3, 6})
	if !slices.Equal(present, []Rank{0, 2, 3, 6}) || absent.String() != "4-5,7-9,20-4294967295" {
		t.Errorf("present %v, absent %v", present, absent)
	}
}

func FuzzParseRanks(f *testing.F) {
	f.Add("[0-3,7,5-6]")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := ParseRanks(text)
		if err != nil {
			return
		}
		if again, err := ParseRanks(set.Bracketed()); err != nil || !slices.Equal(set, again) {
			t.Errorf("%v reads back as %v, %v", set, again, err)
		}
	})
}
