package storage

import (
	"fmt"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// volumes gives each directory a disk of 100 GiB, with so many GiB free.
type volumes struct {
	vfs.FS
	free map[string]int64
}

func (v volumes) Usage(dir string) (vfs.Usage, error) {
	return vfs.Usage{Total: 100 << 30, Free: v.free[dir] << 30}, nil
}

func TestNewLogsAvoidCordonedAndNearlyFullDirectories(t *testing.T) {
	for name, c := range map[string]struct {
		freeA, freeB int64
		cordoned     string
		wantInA      int
	}{
		"both have room":         {21, 90, "", 2},
		"one is nearly full":     {19, 90, "", 0},
		"both are nearly full":   {19, 10, "", 2},
		"one is cordoned":        {90, 90, "/a", 0},
		"a cordon outranks room": {10, 90, "/b", 4},
		"all are cordoned":       {90, 90, "*", 2},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := Open(Options{
				FS: volumes{vfs.NewMem().Mount(), map[string]int64{"/a": c.freeA, "/b": c.freeB}}, Dirs: []string{"/a", "/b"}, NodeID: 1,
				Cordoned: func(dir string) bool { return c.cordoned == dir || c.cordoned == "*" },
			})
			if err != nil {
				t.Fatal(err)
			}
			defer store.Abandon()
			for i := range 4 {
				if _, err := store.Create(Name{Topic: fmt.Sprint("t", i)}, smallSegments()); err != nil {
					t.Fatal(err)
				}
			}
			expect(t, "logs in /a", len(store.Dirs()[0].Logs), c.wantInA)
		})
	}
}
