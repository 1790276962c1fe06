package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// bareDisk measures what the disk allows any broker that syncs three copies: three writers
// with no network, each writing directly over a file that is already on disk.
func (s *side) bareDisk(context.Context) error {
	dir, err := os.MkdirTemp(s.dir, "disk-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	const fileBytes = 64 * mib
	data, files := vfs.Aligned(mib), make([]vfs.File, 3)
	copy(data, s.payload.random)
	for i := range files {
		if files[i], err = vfs.CreateDirect(vfs.OS(), filepath.Join(dir, strconv.Itoa(i))); err != nil {
			return err
		}
		defer files[i].Close()
	}
	fill := func(bytes int) error {
		return onEach(files, func(_ int, f vfs.File) (err error) {
			for at := 0; at < bytes && err == nil; at += mib {
				_, err = f.WriteAt(data, int64(at%fileBytes))
			}
			return err
		})
	}
	if err := fill(fileBytes); err != nil {
		return err
	}
	syncMachine()
	start := time.Now()
	if err := fill(s.size * mib); err != nil {
		return err
	}
	s.record("disk.time", time.Since(start).Seconds()/s.gibibytes())

	w, err := syncSteadily(files, data[:vfs.DirectAlignment], fileBytes, int(s.duration.Seconds()*steadyRate)+1)
	if err == nil {
		s.record("disk.p50", milliseconds(w.percentile(50)))
		s.record("disk.p99", milliseconds(w.percentile(99)))
	}
	return err
}

// syncSteadily returns how long each of so many records, which come at steadyRate, waited until
// every file had it. Those that come during a write share the next.
func syncSteadily(files []vfs.File, block []byte, fileBytes, records int) (waits, error) {
	each, start := make([]waits, len(files)), time.Now()
	due := func(record int) time.Time { return start.Add(time.Duration(record) * time.Second / steadyRate) }
	err := onEach(files, func(i int, f vfs.File) error {
		var idleUntil time.Time // A timer's lateness is not the disk's.
		for len(each[i]) < records {
			if next := due(len(each[i])); time.Now().Before(next) {
				time.Sleep(time.Until(next))
				idleUntil = time.Now()
			}
			began := time.Now()
			if _, err := f.WriteAt(block, int64(len(each[i])*len(block)%fileBytes)); err != nil {
				return err
			}
			for len(each[i]) < records && !due(len(each[i])).After(began) {
				each[i] = append(each[i], min(time.Since(due(len(each[i]))), time.Since(idleUntil)))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slowest := make(waits, records)
	for _, w := range each {
		for record, took := range w {
			slowest[record] = max(slowest[record], took)
		}
	}
	slices.Sort(slowest)
	return slowest, nil
}

func onEach(files []vfs.File, work func(int, vfs.File) error) error {
	var group errgroup.Group
	for i, f := range files {
		group.Go(func() error { return work(i, f) })
	}
	return group.Wait()
}
