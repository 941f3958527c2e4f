package main

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/server"
)

// stdioCommand is what `dmg --ssh` runs on each host.
func (a *app) stdioCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stdio", Hidden: true, Example: "  dmg --ssh -l node1 network check  # runs it there"}
	digest := cmd.Flags().Bool("digest", false, "only print this program's SHA-256")
	return a.Command(cmd, func(cmd *cobra.Command) (render.Result, error) {
		if *digest {
			return nil, server.PrintDigest()
		}
		return nil, server.ServeLogin(cmd.Context())
	})
}
