package finding

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

var (
	fault   = New(Error, "fault", "eth0 is down").At(Position{"a.yml", 3}).WithFix("ip link set eth0 up")
	warning = New(Warning, "warning", "a warning")
	note    = New(Info, "note", "a note")
)

func TestOnlyErrorsFail(t *testing.T) {
	if err := (List{warning, note}).Err(); err != nil {
		t.Errorf("a warning and an info give %v", err)
	}
	const want = "a.yml:3: eth0 is down (fix: ip link set eth0 up)"
	if got := fmt.Sprint(List{warning, fault}.Err()); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnErrorCannotBeAcknowledged(t *testing.T) {
	got := List{fault, warning, note}.Without([]Code{"fault", "warning"})
	if want := (List{fault, note}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAListHasEachFindingOnceAndTheGravestFirst(t *testing.T) {
	second := New(Warning, "another", "another warning")
	var got List
	got.Add(note, warning, fault, second, warning)
	got.SortBySeverity()
	if want := (List{fault, warning, second, note}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEveryErrorBecomesAFinding(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want List
	}{
		"none":              {nil, nil},
		"a wrapped finding": {fmt.Errorf("starting: %w", fault), List{fault}},
		"a plain error":     {errors.New("100%"), List{{Severity: Error, Code: codeKernel, Message: "100%"}}},
	} {
		t.Run(name, func(t *testing.T) {
			var got List
			got.AddError(c.err)
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
