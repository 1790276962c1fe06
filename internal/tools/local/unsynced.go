package local

import "github.com/tidemark-log/tidemark/internal/base/vfs"

// SkipSyncs spares the nodes every fsync. It is for the data of a test, which need
// not outlast the machine's power. Call it before any node starts.
func (c *Cluster) SkipSyncs() { c.fs = unsyncedFS{c.fs} }

type unsyncedFS struct{ vfs.FS }

func (u unsyncedFS) OpenFile(name string, flag int) (vfs.File, error) {
	f, err := u.FS.OpenFile(name, flag)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (unsyncedFS) SyncDir(string) error { return nil }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }
