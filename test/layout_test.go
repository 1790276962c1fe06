// Package test holds the checks on the source tree as a whole. Tests that span
// packages are in the directories below it.
package test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tidemark-log/tidemark"

// layers lists the top directories of the product. A package may import those
// of its own layer, and of the layers after it.
var layers = strings.Fields(`cmd tidemarktest . tools node web registry admin broker security controller storage metadata config protocol base testkit`)

// serverLayers are closed to admin, except for sharedWithAdmin: the pure algorithm
// with which both the controller and `tidemark rebalance` place replicas.
var serverLayers = []string{"broker", "controller", "storage"}

const sharedWithAdmin = "internal/controller/placement"

// layerOf returns the layer of a directory, given relative to the module.
func layerOf(dir string) string {
	layer, _, _ := strings.Cut(strings.TrimPrefix(dir, "internal/"), "/")
	return layer
}

func TestImportsPointDown(t *testing.T) {
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		dir, _ := filepath.Rel("..", filepath.Dir(path))
		dir = filepath.ToSlash(dir)
		from := layerOf(dir)
		if err != nil || from == "test" || from == "bench" || from == "testkit" || strings.HasPrefix(dir, ".") && dir != "." ||
			entry.IsDir() || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		if !slices.Contains(layers, from) {
			t.Errorf("%s is in no layer; add it to the list", path)
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			inside, ours := strings.CutPrefix(imported+"/.", module+"/")
			if to := layerOf(inside); ours && slices.Index(layers, to) < slices.Index(layers, from) {
				t.Errorf("%s imports %s, which is above it", path, imported)
			} else if ours && from == "admin" && slices.Contains(serverLayers, to) && !strings.HasSuffix(imported, sharedWithAdmin) {
				t.Errorf("%s imports %s; admin is a client, so the message belongs in protocol", path, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
