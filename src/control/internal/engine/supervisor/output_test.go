package supervisor

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
)

func TestAfterCrash(t *testing.T) {
	for _, tc := range []struct {
		earlier int
		served  time.Duration
		want    verdict
	}{
		{0, 0, verdict{crashes: 1, delay: 200 * time.Millisecond}},
		{1, time.Second, verdict{crashes: 2, delay: 400 * time.Millisecond}},
		{3, 0, verdict{crashes: 4, delay: 1600 * time.Millisecond}},
		{4, 9 * time.Second, verdict{crashes: 5, giveUp: true}},
		{4, 10 * time.Second, verdict{crashes: 1, delay: 200 * time.Millisecond}},
	} {
		if got := afterCrash(tc.earlier, tc.served); got != tc.want {
			t.Errorf("afterCrash(%d, %v) = %+v, want %+v", tc.earlier, tc.served, got, tc.want)
		}
	}
}

func logged(output, secret string) (lines []string) {
	logger, hook := logtest.NewNullLogger()
	logOutput(strings.NewReader(output), logrus.NewEntry(logger), secret)
	for _, entry := range hook.AllEntries() {
		lines = append(lines, entry.Message)
	}
	return lines
}

func TestLogOutput(t *testing.T) {
	long := strings.Repeat("x", maxLineBytes-len("hunter2"))
	for output, want := range map[string][]string{
		"a\r\n\n \nb\tc":                      {"a", "b c"},
		"\x1b[2Jgone\rback\u202e\xff":         {`\x1b[2Jgone\rback\u202e\ufffd`},
		"KEY=hunter2\n":                       {"KEY=[redacted]"},
		long + "-hunter2" + long + "\nnext\n": {long + "...", "next"},
	} {
		if got := logged(output, "hunter2"); !slices.Equal(got, want) {
			t.Errorf("%.40q is logged as %.40q", output, got)
		}
	}
}

func FuzzLogOutput(f *testing.F) {
	f.Add("a\x1b]0;title\a\n\x9b\xc2\x9b")
	f.Fuzz(func(t *testing.T, output string) {
		for _, line := range logged(output, "") {
			if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("logged %q", line)
			}
		}
	})
}

func FuzzParseStat(f *testing.F) {
	f.Add("x) S 1 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		got, err := parseStat([]byte("40 (" + name + ") S 30 20 10 0 -1"))
		if want := (child{pid: 40, parent: 30, session: 10}); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
