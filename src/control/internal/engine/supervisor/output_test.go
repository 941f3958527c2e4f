package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"pgregory.net/rapid"
)

// logged gives the lines of output that are logged at info level, and their summary.
func logged(output string, secrets ...string) (lines []string, summary string) {
	logger, hook := logtest.NewNullLogger()
	summary = logOutput(strings.NewReader(output), logrus.NewEntry(logger), newRedactor(secrets))
	for _, entry := range hook.AllEntries() {
		lines = append(lines, entry.Message)
	}
	return lines, summary
}

func TestLogOutput(t *testing.T) {
	long := strings.Repeat("x", maxLineBytes-len("hunter2"))
	for output, want := range map[string][]string{
		"a\r\n\n \nb\tc":                      {"a", "b c"},
		"\x1b[2Jgone\rback\u202e\xff":         {`\x1b[2Jgone\rback\u202e\ufffd`},
		"KEY=hunter2 hunter22\n":              {"KEY=[redacted] [redacted]"},
		"PEM=line one\nline two\n":            {"PEM=[redacted]", "[redacted]"},
		long + "-hunter2" + long + "\nnext\n": {long + "-...", "next"},
	} {
		if got, _ := logged(output, "hunter2", "hunter22", "line one\nline two\n", ""); !slices.Equal(got, want) {
			t.Errorf("%.40q is logged as %.40q", output, got)
		}
	}
}

func TestNoPartOfASecretIsLoggedWhereverALineIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z]{1,40}`).Draw(t, "secret")
		padding := strings.Repeat("x", rapid.IntRange(maxLineBytes-90, maxLineBytes).Draw(t, "padding"))
		lines, summary := logged(padding+secret+" "+secret+"\n", secret)
		if all := strings.Join(lines, "") + summary; strings.ContainsFunc(all, unicode.IsUpper) {
			t.Fatalf("logged %q", strings.ReplaceAll(all, "x", ""))
		}
	})
}

// crash ends this process as the built-in engine does when it, or a library in it, fails.
func crash(how string) {
	for range 50 {
		go time.Sleep(time.Hour)
	}
	fmt.Println("listening")
	switch how {
	case "abort":
		fmt.Println("free(): invalid pointer")
		_ = syscall.Kill(os.Getpid(), syscall.SIGABRT)
	case "segfault":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSEGV)
	case "panic":
		panic("no such rail")
	}
	time.Sleep(time.Hour)
}

func TestARealCrashIsReportedInAFewLines(t *testing.T) {
	for how, want := range map[string]string{
		"abort":    "exit status 2; crash: free(): invalid pointer | SIGABRT: abort",
		"segfault": "exit status 2; crash: SIGSEGV: segmentation violation",
		"panic":    "exit status 2; crash: panic: no such rail",
	} {
		t.Run(how, func(t *testing.T) {
			logger, hook := logtest.NewNullLogger()
			logger.SetLevel(logrus.DebugLevel)
			program := Program{
				Command: []string{os.Args[0]}, Env: []string{"CRASH=" + how, "GOTRACEBACK=all"}, Log: logrus.NewEntry(logger),
			}
			if err := runOnce(t.Context(), program, func(int, Address) {}); fmt.Sprint(err) != want {
				t.Errorf("the reason is %q", err)
			}
			var shown []string
			for _, entry := range hook.AllEntries() {
				if entry.Level <= logrus.InfoLevel {
					shown = append(shown, entry.Message)
				}
			}
			if all := len(hook.AllEntries()); len(shown) > 12 || all < 100 {
				t.Errorf("of %d lines, these are at info level:\n%s", all, strings.Join(shown, "\n"))
			}
		})
	}
}

func TestCrashSummaries(t *testing.T) {
	frames := strings.Repeat(" 1  /lib/libucs.so.0(ucs_handle_error+0x2dc) [0x7f1c2a8e3a9c]\n", 100)
	trace := "==== backtrace (tid:    77) ====\n" + frames + "=================================\n"
	const (
		caught    = "[n1:77:0:77] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x8)"
		assertion = "[n1:77:0:77]      tcp_ep.c:1128 Assertion `ep->rx.length > 0' failed"
	)
	for name, tc := range map[string]struct{ output, want string }{
		"UCX's handler":   {"up\n" + caught + "\n" + trace, "crash: " + caught},
		"UCX's assertion": {"up\n" + assertion + "\n" + trace, "crash: " + assertion},
		"only a trace":    {"out of buffers\n" + trace, "last output: out of buffers"},
		"only registers":  {"bad queue\n" + strings.Repeat("rax    0x0\nrip    0x47\n", 99), "last output: bad queue"},
		"survived": {
			"panic: recovered\n" + frames + strings.Repeat("fine\n", 10) + "  disk at 0x10 is full\n",
			"last output: fine | fine |   disk at 0x10 is full",
		},
	} {
		if lines, summary := logged(tc.output); summary != tc.want || len(lines) > 20 {
			t.Errorf("%s: %d lines at info level, and the summary %q", name, len(lines), summary)
		}
	}
}

func FuzzLogOutput(f *testing.F) {
	f.Add("a\x1b]0;title\a\n\x9b\xc2\x9b\nSIGABRT: abort\n 0x1")
	f.Fuzz(func(t *testing.T, output string) {
		lines, summary := logged(output)
		for _, line := range append(lines, summary) {
			if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("logged %q", line)
			}
		}
	})
}

func FuzzNotification(f *testing.F) {
	f.Add("URI=ucx+tcp://10.0.0.1:1\r\nREADY=1\x00")
	f.Add("URI=two words\x1b")
	f.Fuzz(func(t *testing.T, message string) {
		var heard notification
		_ = heard.add(message)
		if strings.ContainsFunc(heard.address.URI, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("took the URI %q", heard.address.URI)
		}
		if heard.ready && !strings.Contains(message, "READY=1") {
			t.Error("ready without READY=1")
		}
	})
}
