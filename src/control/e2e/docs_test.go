package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func eachPage(t *testing.T, visit func(path, text string)) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/reference/*.md"} {
		for _, path := range must(filepath.Glob(filepath.Join(testbed.Root(t), pattern))) {
			visit(path, string(must(os.ReadFile(path))))
		}
	}
}

// blocks gives the fenced blocks of a language.
func blocks(text, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		if match[1] == language {
			found = append(found, match[2])
		}
	}
	return found
}

// shell runs a script with the programs on its PATH, in the checkout.
func shell(t *testing.T, script string) []string {
	return []string{"sh", "-ec", fmt.Sprintf("PATH=%s:$PATH; cd %s\n%s", filepath.Dir(testbed.Server(t)), testbed.Root(t),
		script)}
}

var commandLine = regexp.MustCompile("(?m)(?:^ *(?:\\$ )?|`)((?:daos_server|dmg|daos_agent) [^`#>|\n]*)")

// expectParses has the program check a command line without running it: with --help it still refuses unknown flags
// and bad values.
func expectParses(t *testing.T, where, line string) {
	t.Helper()
	line, _, _ = strings.Cut(line, " [-") // the flags of a synopsis
	result := testbed.Local(t).Run(t, shell(t, "set -- "+line+`; program=$1; shift; exec $program --help "$@"`)...)
	usage := regexp.MustCompile(`Usage:\n +(.*)`).FindStringSubmatch(result.Stdout)
	if result.Status != 0 && !strings.Contains(result.Stderr, "flag needs an argument") {
		t.Errorf("%s: %s: %s", where, line, result.Stderr)
	} else if usage != nil {
		// A word that is no command leaves the help of the group before it.
		leadingFlags := regexp.MustCompile(` (-[lo]|--timeout) \S+| (-[ijdb]|--ssh)\b`)
		words := strings.Fields(leadingFlags.ReplaceAllString(line, ""))
		known := len(strings.Fields(strings.TrimSuffix(usage[1], " [flags]")))
		if len(words) > known && words[known][0] != '-' {
			t.Errorf("%s: %s: there is no command %s", where, line, words[known])
		}
	}
}

func TestTheManual(t *testing.T) {
	makefile := testbed.Page(t, "Makefile")
	eachPage(t, func(path, text string) {
		for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
			expectParses(t, path, match[1])
		}
		for _, match := range regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(makefile, "\n"+match[1]+":") {
				t.Errorf("%s: there is no %s", path, match[0])
			}
		}
		for _, block := range blocks(text, "yaml") {
			source := config.Source{Path: path, Data: []byte(block)}
			_, findings := config.ParseServer(source)
			if strings.HasPrefix(block, "# daos_agent.yml") {
				_, findings = config.ParseAgent(source)
			}
			if strings.Contains(block, "hostlist") {
				_, findings = config.ParseControl(source)
			}
			if findings != nil && !strings.Contains(block, "scrape_configs") { // which is Prometheus's
				t.Errorf("%v in\n%s", findings, block)
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			if err != nil || link[2] != "" && !hasHeading(string(must(os.ReadFile(target))), link[2][1:]) {
				t.Errorf("%s: the link %s leads nowhere", path, link[0])
			}
		}
	})
	for _, example := range must(filepath.Glob(filepath.Join(testbed.Root(t), "utils/examples/*.yml"))) {
		expectOutput(t, testbed.Local(t).Run(t, testbed.Server(t), "config", "validate", "-o", example), 0, "is valid")
	}
}

func hasHeading(page, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		if strings.NewReplacer(" ", "-", ".", "", ",", "", "`", "").Replace(strings.ToLower(heading[1])) == anchor {
			return true
		}
	}
	return false
}

func TestEveryHelpHasAnExample(t *testing.T) {
	var visit func(command string)
	visit = func(command string) {
		help := testbed.Local(t).Must(t, shell(t, command+" --help")...)
		_, examples, found := strings.Cut(help, "Examples:\n")
		if !found {
			t.Errorf("%s has no example", command)
		}
		examples, _, _ = strings.Cut(examples, "\n\n")
		for _, match := range commandLine.FindAllStringSubmatch(examples, -1) {
			expectParses(t, command+" --help", match[1])
		}
		_, list, _ := strings.Cut(help, "Available Commands:\n")
		list, _, _ = strings.Cut(list, "\n\n")
		for line := range strings.Lines(list) {
			visit(command + " " + strings.Fields(line)[0])
		}
	}
	visit("daos_server")
	visit("dmg")
	visit("daos_agent")
}

func TestTheDemo(t *testing.T) {
	result := testbed.Local(t).Run(t, filepath.Join(testbed.Root(t), "utils/demo"), filepath.Dir(testbed.Server(t)))
	expectOutput(t, result, 0, "[0-1] Joined", "mlx5_0:1,mlx5_1:1", "None of this tested your fabric")
	if lines := strings.Count(result.Stdout+result.Stderr, "\n"); lines > 24 {
		t.Errorf("%d lines do not fit a screen: %v", lines, result)
	}
	if strings.Contains(result.Stdout, "The network test is left out") {
		testbed.Skip(t, "the demo's network test needs ip and the right to make namespaces")
	}
	expectOutput(t, result, 0, "node3: eth0 has a link, but reaches none of its peers")
}

// threeHosts each have an /etc, a /run and a /var/lib of their own, so that the manual's commands run as they are
// written.
func threeHosts(t *testing.T) (hosts []*testbed.Host) {
	network := testbed.NewNetwork(t)
	for i := 1; i <= 3; i++ {
		h := network.Host(t, fmt.Sprint("node", i))
		network.Plug(t, h, "eth0", "switch", fmt.Sprintf("10.0.0.%d/24", i))
		h.Sh(t, `mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; mkdir /run/upper /run/work
			mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work /etc; rm -rf /etc/daos
			printf '127.0.0.1 localhost\n10.0.0.1 node1\n10.0.0.2 node2\n10.0.0.3 node3\n' >/etc/hosts`)
		hosts = append(hosts, h)
	}
	return hosts
}

func awaitThreeRanks(t *testing.T, h *testbed.Host) {
	testbed.WaitFor(t, "all to join", func() bool {
		return strings.Contains(h.Run(t, testbed.Dmg(t), "system", "query").Stdout, "[0-2] Joined")
	})
}

// Servers first run without a config, and are restarted with one in turn.
func TestAConfigGoesRoundRunningServers(t *testing.T) {
	hosts := threeHosts(t)
	certs, _ := certificates(t)
	servers := make([]*testbed.Process, len(hosts))
	for i, h := range hosts {
		h.Sh(t, "mkdir /etc/daos; cp -rp "+certs+" /etc/daos/certs")
		servers[i] = h.Start(t, testbed.Server(t), "start")
		servers[i].WaitForOutput(t, "joined the system")
	}
	file := testbed.WriteFile(t, "daos_server.yml",
		hosts[0].Must(t, testbed.Dmg(t), "-l", "node[1-3]", "config", "generate"))
	for i, h := range hosts {
		h.Must(t, "cp", file, "/etc/daos")
		servers[i].Signal(t, syscall.SIGTERM)
		expectOutput(t, servers[i].Wait(t), 0)
		servers[i] = h.Start(t, testbed.Server(t), "start")
		if i == 0 {
			servers[i].WaitForOutput(t, "runs as a system of its own")
		}
	}
	awaitThreeRanks(t, hosts[0])
	expectOutput(t, hosts[0].Run(t, testbed.Dmg(t), "network", "test"), 0, "3 passed")

	// A host that is switched off is a fault, although its engine was stopped cleanly.
	servers[2].Signal(t, syscall.SIGTERM)
	servers[2].Wait(t)
	testbed.WaitFor(t, "the test to miss node3", func() bool {
		result := hosts[0].Run(t, testbed.Dmg(t), "network", "test", "--duration", "10ms")
		return result.Status == 1 && strings.Contains(result.Stdout, "1 pair") && strings.Contains(result.Stdout, "node3")
	})
}
