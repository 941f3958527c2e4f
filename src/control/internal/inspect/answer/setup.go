package answer

// Setup says which engines a host without a server is asked about. Its zero value means those of the host's own config.
type Setup struct {
	ConfigPath string // of a file that replaces the host's own, as the caller names it
	Config     []byte // that file's content

	// With either of these, the engines are those that `config generate` would choose with them.
	Provider   string
	Interfaces []string
}

// ChoosesEngines reports whether no config is to be read.
func (s Setup) ChoosesEngines() bool { return s.Provider != "" || len(s.Interfaces) > 0 }
