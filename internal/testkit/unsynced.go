package testkit

import "github.com/tidemark-log/tidemark/internal/base/vfs"

// unsyncedFS skips every fsync, since a test's data need not survive a power loss.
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
