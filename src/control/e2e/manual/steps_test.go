package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// step is one command of a page.
type step struct {
	host    string
	command string
	output  []string // the lines that the page shows of it
}

var (
	fence  = regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")
	onHost = regexp.MustCompile(`^# on (node\d)`)
)

// stepsOf lists the commands of a text. A block of sh has one on each line, and a block of console has one with
// its output. They run on the admin host, or on the one that a comment such as "# on node1" names.
func stepsOf(text string) (steps []step) {
	for _, block := range fence.FindAllStringSubmatch(text, -1) {
		lines := strings.Split(strings.TrimSpace(block[2]), "\n")
		if block[1] == "console" {
			shown := slices.DeleteFunc(lines[1:], func(line string) bool { return line == "" || line == "..." })
			steps = append(steps, step{host: admin, command: strings.TrimPrefix(lines[0], "$ "), output: shown})
			continue
		}
		host := admin
		for _, line := range lines {
			line = strings.TrimSpace(line)
			if named := onHost.FindStringSubmatch(line); named != nil {
				host = named[1]
			}
			if line != "" && line[0] != '#' {
				steps = append(steps, step{host: host, command: line})
			}
		}
	}
	return steps
}

// follow runs the steps of a text in order.
func (s *site) follow(t *testing.T, text string) {
	t.Helper()
	steps := stepsOf(text)
	if len(steps) == 0 {
		t.Fatal("the text has no command")
	}
	for _, step := range steps {
		result := s.run(t, step.host, step.command)
		// A reader types more slowly than a system settles.
		if !step.passed(result) && strings.HasPrefix(step.command, "dmg system query") {
			testbed.WaitFor(t, step.command, func() bool {
				result = s.run(t, step.host, step.command)
				return step.passed(result)
			})
		}
		if !step.passed(result) {
			t.Fatalf("on %s: %s\nwant %q, got %v", step.host, step.command, step.output, result)
		}
		if strings.Contains(step.command, "systemctl restart") {
			s.awaitJoined(t)
		}
	}
}

var fault = regexp.MustCompile(`^(FAILED|error):`)

func (s step) passed(result testbed.Result) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, line := range s.output {
		if !strings.Contains(squeeze(result.Stdout), squeeze(line)) {
			return false
		}
	}
	switch {
	case slices.ContainsFunc(s.output, fault.MatchString):
		return result.Status == 1
	case strings.Contains(s.command, "--min-bandwidth"), strings.Contains(s.command, "--baseline"):
		// Veths on a shared machine keep no speed, so the verdict may go either way.
		return result.Status == 0 || strings.Contains(result.Stderr, "the network test found")
	}
	return result.Status == 0
}
