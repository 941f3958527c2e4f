package plan

import (
	"regexp"
	"strings"
)

// secretName matches API_KEY, GITHUB_TOKEN and PGPASSWORD, but not UCX_IB_PKEY.
var secretName = regexp.MustCompile(
	`(?i)(^|_)(KEYS?|APIKEY|AUTHKEY|AUTH|PASS|PSK|CREDS|COOKIE)(_|\d*$)|` +
		`_PWD$|SECRET|PASSW|PASSPHRASE|TOKEN|CREDENTIAL`)

// Secret reports whether the value must not be shown: it came from the server's environment, which is where
// secrets are kept out of a config, or its name looks like a secret's.
func (v Variable) Secret() bool { return v.Origin == FromPassThrough || secretName.MatchString(v.Name) }

// Secrets lists what to redact from an engine's output.
func (e Engine) Secrets() []string {
	const shortest = 4
	var secrets []string
	for _, v := range e.Env {
		switch value := strings.TrimSpace(v.Value); {
		case !v.Secret() || value == "":
		case len(value) < shortest && v.Name != AuthKeyVariable:
			// Redacting every "1" would ruin the log, and give the value away.
			secrets = append(secrets, v.Name+"="+v.Value)
		default:
			secrets = append(secrets, v.Value)
		}
	}
	return secrets
}
