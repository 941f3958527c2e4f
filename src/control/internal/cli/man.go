//go:build man

package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// addManCommand is only in the build that packaging uses: the released programs need not carry a Markdown renderer.
func addManCommand(root *cobra.Command) {
	root.DisableAutoGenTag = true
	header := &doc.GenManHeader{Section: "8", Source: "Railyard " + Version(), Manual: "Railyard"}
	write := func(_ *cobra.Command, args []string) error { return doc.GenManTree(root, header, args[0]) }
	root.AddCommand(&cobra.Command{Use: "man DIR", Hidden: true, Args: cobra.ExactArgs(1), RunE: write})
}
