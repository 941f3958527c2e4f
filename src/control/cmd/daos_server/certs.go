package main

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

func (a *app) certsCommand() *cobra.Command {
	var dir string
	var options security.GenerateOptions
	generate := a.Command(&cobra.Command{
		Use:   "generate",
		Short: "Write a CA certificate and the server, admin and agent pairs; overwrites nothing",
		Example: "  daos_server certs generate --dir /etc/daos/certs\n" +
			"  daos_server certs generate --dir /etc/daos/certs --key-type rsa\n" +
			"  daos_server certs generate --dir new --renew /etc/daos/certs/daosCA.crt",
	}, func(*cobra.Command) (render.Result, error) {
		if dir == "" {
			return nil, cli.Usagef("name the folder with --dir")
		}
		files, err := security.Generate(dir, options)
		if err != nil {
			return nil, err
		}
		return render.Files{Files: files}, nil
	})
	flags := generate.Flags()
	flags.StringVar(&dir, "dir", "", "the `DIR` to write them in")
	flags.Var(&options.KeyType, "key-type",
		"ecdsa, or rsa for stock DAOS's programs (default ecdsa, or with --renew the type in use)")
	flags.StringVar(&options.Renew, "renew", "",
		"the authority's `FILE` in use; also writes "+security.BothAuthorities+", which holds it and the new one")
	group := &cobra.Command{Use: "certs", Short: "Make the control plane's certificates", Example: generate.Example}
	return cli.Group(group, generate)
}
