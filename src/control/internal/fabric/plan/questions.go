package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Questions lists the probes that Build needs: each engine's own library under that engine's environment,
// and the other library too if the engine sets variables for it.
func Questions(cfg *config.Server, environ []string) []provider.Question {
	var questions []provider.Question
	for i := range cfg.Engines {
		e := newDraft(cfg, i, environ, &finding.List{})
		q := provider.Question{Env: e.asked}
		for _, library := range []provider.Library{provider.UCX, provider.Libfabric} {
			if variablesOf(library, e.asked) != nil || e.provider.Library() == library {
				q.Libraries = append(q.Libraries, library)
			}
		}
		sameEnv := func(other provider.Question) bool { return slices.Equal(other.Env, q.Env) }
		if !slices.ContainsFunc(questions, sameEnv) {
			questions = append(questions, q)
		}
	}
	return questions
}

// ScanEnv is the environment of a scan: the first engine's, or without engines the caller's own.
func ScanEnv(cfg *config.Server, environ []string) []string {
	if len(cfg.Engines) == 0 {
		return libraryEnv(parseEnviron(environ))
	}
	return newDraft(cfg, 0, environ, &finding.List{}).asked
}

// libraryEnv keeps what can change a library's answer. Engines that differ in
// nothing else then share one probe, and no secret gets into a snapshot.
func libraryEnv(given map[string]Variable) []string {
	prefixes := []string{"LD_", "UCX_", "FI_", "RDMAV_", "RDMACM_", "IBV_", "MLX4_", "MLX5_", "EFA_", "SYSFS_PATH"}
	var env []string
	for name, v := range given {
		ofLibrary := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
		if name == "HOME" || ofLibrary && !secretName.MatchString(name) {
			env = append(env, name+"="+v.Value)
		}
	}
	slices.SortFunc(env, cmp.Compare)
	return env
}

// variablesOf picks the entries of env that belong to a library.
func variablesOf(library provider.Library, env []string) (own []string) {
	for _, entry := range env {
		if strings.HasPrefix(entry, variablePrefix[library]) {
			own = append(own, entry)
		}
	}
	return own
}
