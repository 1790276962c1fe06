package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestReservedBlocksDoNotCountAsUsed(t *testing.T) {
	got := usageOf(&unix.Statfs_t{Bsize: 10, Frsize: 10, Blocks: 100, Bfree: 80, Bavail: 30})
	if want := (Usage{Total: 500, Free: 300}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
