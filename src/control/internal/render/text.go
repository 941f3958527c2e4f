// Package render turns results into text for people and JSON for scripts.
package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Result is what a command prints: itself as JSON with -j, and otherwise its Text.
type Result interface{ Text(*Page) }

// Page writes text in which nothing from a host or a file can steer the terminal or forge a line.
type Page struct {
	out    *bufio.Writer
	indent string
}

// Write prints a result's text.
func Write(w io.Writer, result Result) error {
	page := &Page{out: bufio.NewWriterSize(w, 64<<10)}
	result.Text(page)
	return page.out.Flush()
}

// Indented is the same page, one level in.
func (p *Page) Indented() *Page { return &Page{p.out, p.indent + "    "} }

// Line writes one line.
func (p *Page) Line(format string, args ...any) {
	p.line(text.Printable(fmt.Sprintf(format, args...)))
}

// Blank writes an empty line.
func (p *Page) Blank() { p.line("") }

func (p *Page) line(text string) {
	if text = strings.TrimRight(text, " "); text != "" {
		p.out.WriteString(p.indent)
		p.out.WriteString(text)
	}
	p.out.WriteByte('\n')
}

// Heading writes a title between two rules, as stock DAOS does.
func (p *Page) Heading(title string) {
	title = text.Printable(title)
	rule := strings.Repeat("-", min(utf8.RuneCountInString(title), 100))
	for _, line := range []string{rule, title, rule, ""} {
		p.line(line)
	}
}

// maxColumn keeps one long cell from padding every other row.
const maxColumn = 60

// Table writes rows under an underlined header. An empty cell shows as "-".
func (p *Page) Table(header []string, rows [][]string) {
	rules, widths := make([]string, len(header)), make([]int, len(header))
	for i, title := range header {
		rules[i] = strings.Repeat("-", len(title))
	}
	rows = append([][]string{header, rules}, rows...)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Printable(cmp.Or(row[i], "-"))
			if width := utf8.RuneCountInString(row[i]); width <= maxColumn {
				widths[i] = max(widths[i], width)
			}
		}
	}
	var line []byte
	for _, row := range rows {
		line = line[:0]
		for i, cell := range row {
			line = append(line, cell...)
			for range max(widths[i]-utf8.RuneCountInString(cell), 0) + 1 {
				line = append(line, ' ')
			}
		}
		p.line(string(line))
	}
}

// HostErrors is the hosts that failed, by the text of their error.
type HostErrors answer.Errors

// Folded is the host_errors of stock JSON.
func (e HostErrors) Folded() map[string]string {
	folded := map[string]string{}
	for text, hosts := range e {
		folded[text] = hostlist.Fold(hosts)
	}
	return folded
}

// Text writes one row for each error.
func (e HostErrors) Text(p *Page) {
	if len(e) == 0 {
		return
	}
	var rows [][]string
	for _, text := range slices.Sorted(maps.Keys(e)) {
		rows = append(rows, []string{hostlist.FoldHosts(e[text]), text})
	}
	p.Line("Errors:")
	p.Indented().Table([]string{"Hosts", "Error"}, rows)
	p.Blank()
}
