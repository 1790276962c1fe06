package bucket

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

func TestLargeFolderIsListedInOrder(t *testing.T) {
	dir := t.TempDir()
	// A folder's slash sorts after a dot, so the order of keys is not that of the names.
	want := []string{"7/a"}
	if err := os.Mkdir(filepath.Join(dir, "7"), 0o700); err != nil {
		t.Fatal(err)
	}
	for i := range 2*listedAtOnce + 100 {
		want = append(want, fmt.Sprint(i, ".x"))
	}
	for _, key := range want {
		if err := os.WriteFile(filepath.Join(dir, key), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(want)
	f := NewFolder(vfs.OS(), config.BucketURL{Folder: dir})
	if first, rest, err := f.firstChildren("", "", 10); err != nil || !slices.Equal(first, want[:10]) || rest != len(want)-10 {
		t.Errorf("the first are %q, and %d are left: %v", first, rest, err)
	}
	var got []string
	for o, err := range f.List(t.Context(), "", want[4]) {
		if err != nil {
			t.Fatal(err)
		}
		// Deleting, as a sweep does, must not make the listing skip anything.
		if got = append(got, o.Key); len(got)%2 == 0 {
			_ = os.Remove(filepath.Join(dir, o.Key))
		}
	}
	if !slices.Equal(got, want[5:]) {
		t.Errorf("listed %d keys, want %d in their order", len(got), len(want)-5)
	}
}
