package main

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// floor is the work that no broker can avoid: sending three copies over loopback,
// checksumming them and writing them, with no protocol at all.
type floor struct {
	key, label string
	row        string // It is compared with this row's CPU time.
	piece      int
	syncEvery  int // So many pieces, or never if 0.
}

func floors() []floor {
	return []floor{
		{"floor.synced16k", "In 16 KiB pieces, synced after every six", "durable16k", 16 << 10, usualPartitions},
		{"floor.synced1m", "In 1 MiB pieces, each synced", "durable1m", mib, 1},
		{"floor.16k", "In 16 KiB pieces", "write16k", 16 << 10, 0},
		{"floor.1m", "In 1 MiB pieces", "write1m", mib, 0},
	}
}

// floor measures the CPU time of each.
func (s *side) floor(context.Context) error {
	for _, f := range floors() {
		newBallast(3 * s.size * mib).free()
		before, err := testutil.Measure(os.Getpid())
		if err != nil {
			return err
		}
		after, err := f.threeCopies(s.settings)
		if err != nil {
			return err
		}
		s.record(f.key, (after.CPU-before.CPU).Seconds()/s.gibibytes())
	}
	return nil
}

// threeCopies returns this process's usage from before it deletes the files.
func (f floor) threeCopies(s *settings) (testutil.Usage, error) {
	dir, err := os.MkdirTemp(s.dir, "floor-")
	if err != nil {
		return testutil.Usage{}, err
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return testutil.Usage{}, err
	}
	defer listener.Close()
	var group errgroup.Group
	for range 3 {
		out, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return testutil.Usage{}, errors.Join(err, group.Wait())
		}
		group.Go(func() error { return sendPieces(out, f.piece, s.size*mib/f.piece) })
		group.Go(func() error { return f.storePieces(listener, dir) })
	}
	if err := group.Wait(); err != nil {
		return testutil.Usage{}, err
	}
	return testutil.Measure(os.Getpid())
}

func sendPieces(out net.Conn, size, count int) (err error) {
	defer out.Close()
	for piece := make([]byte, size); count > 0 && err == nil; count-- {
		_, err = out.Write(piece)
	}
	return err
}

func (f floor) storePieces(listener net.Listener, dir string) error {
	in, err := listener.Accept()
	if err != nil {
		return err
	}
	defer in.Close()
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	defer file.Close()
	store, piece := io.MultiWriter(crc32.New(crc32.MakeTable(crc32.Castagnoli)), file), make([]byte, f.piece)
	for n := 1; err == nil; n++ {
		if _, err = io.ReadFull(in, piece); err == nil {
			_, err = store.Write(piece)
		}
		if err == nil && f.syncEvery > 0 && n%f.syncEvery == 0 {
			err = file.Sync()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
