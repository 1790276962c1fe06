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

// Usage leaves out what other programs have stored, so that no test depends on how full its machine is.
func (u unsyncedFS) Usage(dir string) (vfs.Usage, error) {
	usage, err := u.FS.Usage(dir)
	return vfs.Usage{Total: usage.Free, Free: usage.Free}, err
}

func (unsyncedFS) SyncDir(string) error { return nil }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }
