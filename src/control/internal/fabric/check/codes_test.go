package check

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// isFindingCode reports whether a type, as written in the given package, is finding.Code.
func isFindingCode(pkg string, typ ast.Expr) bool {
	if qualified, ok := typ.(*ast.SelectorExpr); ok {
		pkg, typ = qualified.X.(*ast.Ident).Name, qualified.Sel
	}
	name, ok := typ.(*ast.Ident)
	return ok && pkg == "finding" && name.Name == "Code"
}

// The codes are every constant of type finding.Code in the product.
func TestThePageListsEveryCode(t *testing.T) {
	codes := map[string]bool{}
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		for n := range ast.Preorder(file) {
			if spec, ok := n.(*ast.ValueSpec); ok && len(spec.Values) == 1 && isFindingCode(file.Name.Name, spec.Type) {
				codes[strings.Trim(spec.Values[0].(*ast.BasicLit).Value, `"`)] = true
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	listed := testbed.DocRows(t, "checks.md")
	for name, row := range testbed.DocRows(t, "network-test.md") {
		if codes[name] {
			listed[name] = row
		}
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(codes)), slices.Sorted(maps.Keys(listed))); diff != "" {
		t.Error(diff)
	}
}
