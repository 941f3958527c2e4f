package cli

import (
	"os"

	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

// ConfigResult is the result of both programs' `config generate`. Stdout is likely to be the new file,
// so the findings and the hosts that failed go to stderr.
func (a *App) ConfigResult(config answer.Config, failed answer.Errors, err error) (render.Result, error) {
	rows := render.Findings{Errors: render.HostErrors(failed)}
	switch {
	case err == nil:
		Notify(config.Findings)
		return render.Config(config), nil
	case a.JSON && len(failed) > 0:
		return rows, err
	}
	_ = render.Write(os.Stderr, rows)
	return nil, err
}
