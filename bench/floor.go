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

// floor measures the CPU time that no broker can avoid: sending three copies
// over loopback, checksumming them and writing them, with no protocol at all.
func (s *side) floor(context.Context) error {
	for key, piece := range map[string]int{"floor.16k": 16 << 10, "floor.1m": mib} {
		newBallast(3 * s.size * mib).free()
		before, err := testutil.Measure(os.Getpid())
		if err != nil {
			return err
		}
		after, err := threeCopies(s.settings, piece)
		if err != nil {
			return err
		}
		s.record(key, (after.CPU-before.CPU).Seconds()/s.gibibytes())
	}
	return nil
}

// threeCopies returns this process's usage from before it deletes the files.
func threeCopies(s *settings, piece int) (testutil.Usage, error) {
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
		group.Go(func() error { return sendPieces(out, piece, s.size*mib/piece) })
		group.Go(func() error { return storePieces(listener, dir, piece) })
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

func storePieces(listener net.Listener, dir string, size int) error {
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
	store, piece := io.MultiWriter(crc32.New(crc32.MakeTable(crc32.Castagnoli)), file), make([]byte, size)
	for err == nil {
		if _, err = io.ReadFull(in, piece); err == nil {
			_, err = store.Write(piece)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
