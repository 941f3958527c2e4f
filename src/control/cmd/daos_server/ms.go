package main

import (
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

func (a *app) msCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use: "ms", Short: "Show, recover or reset the system record on this host",
		Example: "  daos_server ms status",
	}, a.stateCommand(msStatus, &cobra.Command{
		Use: "status", Short: "Show the record in this host's state folder, with the server stopped or running",
		Example: "  daos_server ms status",
	}), a.stateCommand(a.msRecover, &cobra.Command{
		Use: "recover", Short: "Make this stopped replica the only one, when a majority is lost for good",
		Example: "  daos_server ms recover",
	}), a.stateCommand(msReset, &cobra.Command{
		Use: "reset", Short: "Move this stopped server's record and membership aside; nothing is deleted",
		Example: "  daos_server ms reset",
	}))
}

// stateCommand completes a command that works on the state folder of the server with this config.
func (a *app) stateCommand(action func(*config.Server) (render.Result, error), cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Uint16P("port", "p", config.DefaultPort, "the control port, if the server is started with -p")
	return a.Command(cmd, func(cmd *cobra.Command) (render.Result, error) {
		cfg, findings, err := a.load(true, map[string]*pflag.Flag{"port": cmd.Flags().Lookup("port")})
		if err != nil {
			return nil, err
		}
		if err := findings.Err(); err != nil {
			return nil, err
		}
		return action(cfg)
	})
}

func msStatus(cfg *config.Server) (render.Result, error) {
	status, err := store.Inspect(folder.StatePath(cfg))
	if err != nil {
		return nil, err
	}
	return render.StateFolder{FolderStatus: status}, nil
}

func (a *app) msRecover(cfg *config.Server) (render.Result, error) {
	dir, err := folder.State(cfg)
	if err != nil {
		return nil, err
	}
	backup, err := store.Recover(dir, logrus.NewEntry(a.Log))
	if err != nil {
		return nil, err
	}
	status, err := store.Inspect(dir)
	return render.Recovery{Folder: render.StateFolder{FolderStatus: status}, Backup: backup}, err
}

func msReset(cfg *config.Server) (render.Result, error) {
	dir, err := folder.State(cfg)
	if err != nil {
		return nil, err
	}
	aside, err := store.Reset(dir)
	if err != nil {
		return nil, err
	}
	return render.Reset{Dir: dir, MovedTo: aside}, nil
}
