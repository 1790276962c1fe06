//go:build chaos && linux

package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// disk is the mount point of a small file system.
type disk string

func newDisk(t *testing.T, size int64) disk {
	dir := t.TempDir()
	testkit.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	t.Cleanup(func() { testkit.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return disk(dir)
}

func (d disk) data() string { return filepath.Join(string(d), "data") }

func (d disk) ballast() string { return filepath.Join(string(d), "ballast") }

// fill takes all the free space, as another program's file might.
func (d disk) fill() error {
	file, err := os.Create(d.ballast())
	if err != nil {
		return err
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, unix.ENOSPC) {
		return nil
	}
	return err
}

func (d disk) free() error { return os.Remove(d.ballast()) }
