package ssh

import (
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

//go:embed start.sh
var startScript string

const (
	// checkedTime is the modification time that marks a cached program as checked.
	checkedTime = 1_000_000_000
	// answerSize is the length of dmg's answer to "missing". The shell can time only a read of a known length.
	answerSize = 12
)

// cacheAges say when a cached build is removed.
type cacheAges struct {
	mark time.Duration // a build that is started is marked as used, if its last mark is older than this
	keep time.Duration // the copy of a new build removes those whose last mark is older than this
}

var defaultAges = cacheAges{mark: 24 * time.Hour, keep: 8 * 24 * time.Hour}

// script is start.sh with its variables.
func script(options Options, ages cacheAges) string {
	var s strings.Builder
	set := func(name, value string) { fmt.Fprintf(&s, "%s=%s\n", name, text.Shell(value)) }
	// In braces, the shell reads all of the script before it runs any, and so leaves none of it on stdin.
	s.WriteString("{\n")
	set("mark", rpc.LoginMark)
	set("module", module)
	set("installed", options.Installed)
	if p := options.Program; p != nil {
		set("name", "server-"+p.digest[:32])
		set("digest", p.digest)
		set("size", fmt.Sprint(p.size))
		set("platform", p.platform)
		set("part", fmt.Sprint(partSize))
		set("answer_size", fmt.Sprint(answerSize))
		set("checked", fmt.Sprint(checkedTime))
		set("mark_minutes", fmt.Sprint(ages.mark.Minutes()))
		set("keep_minutes", fmt.Sprint(ages.keep.Minutes()))
	}
	s.WriteString(startScript + "}\n")
	return s.String()
}
