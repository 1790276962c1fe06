package raft

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
)

// disk keeps Raft's log in the file and in memory. One goroutine uses it, so
// that the loop never waits for I/O.
type disk struct {
	file         *logFile
	memory       *raft.MemoryStorage
	compactAfter int64
	logger       *slog.Logger

	base      *state // The snapshot at the start of the file.
	hard      *pb.HardState
	compactAt int64 // Size of the file that calls for the next snapshot.
}

// replay fills the memory with what the file holds.
func (d *disk) replay(writes []*pb.Message) error {
	for _, write := range writes {
		if write.GetSnapshot() != nil {
			if err := d.applySnapshot(write.GetSnapshot()); err != nil {
				return err
			}
		}
		if err := d.appendToMemory(write); err != nil {
			return err
		}
	}
	d.planCompaction(d.file.base)
	return nil
}

func (d *disk) applySnapshot(snapshot *pb.Snapshot) error {
	base, err := restore(snapshot)
	if err != nil {
		return err
	}
	d.base = base
	return d.memory.ApplySnapshot(&pb.Snapshot{Metadata: base.snapshotMetadata()})
}

func (d *disk) appendToMemory(write *pb.Message) error {
	if write.Term != nil {
		d.hard = &pb.HardState{Term: write.Term, Vote: write.Vote, Commit: write.Commit}
	}
	if err := d.memory.SetHardState(d.hard); err != nil {
		return err
	}
	return d.memory.Append(write.GetEntries())
}

// save makes one of Raft's writes durable, however long the disk refuses, and
// calls onFailure if it does. An error is fatal, unless ctx has ended. applied
// is a recent state that a snapshot may be taken of.
func (d *disk) save(ctx context.Context, m *pb.Message, applied *state, onFailure func()) error {
	write := &pb.Message{Term: m.Term, Vote: m.Vote, Commit: m.Commit, Entries: m.Entries}
	if m.Term == nil && len(m.Entries) == 0 && m.Snapshot == nil {
		return nil
	}
	sync := len(m.Entries) > 0 || m.GetTerm() != d.hard.GetTerm() || m.GetVote() != d.hard.GetVote()
	// Raft relies on the memory only once save has returned.
	if m.Snapshot != nil {
		if err := d.applySnapshot(m.Snapshot); err != nil {
			return fmt.Errorf("the controller's snapshot cannot be read: %w", err)
		}
		d.file.close()
	}
	if err := d.appendToMemory(write); err != nil {
		return err
	}
	if err := d.persist(ctx, write, sync, onFailure); err != nil {
		return err
	}
	if d.file.end >= d.compactAt && applied.index > d.base.index {
		d.compact(applied)
	}
	return nil
}

func (d *disk) persist(ctx context.Context, write *pb.Message, sync bool, onFailure func()) error {
	for start, failed := time.Now(), false; ; failed = true {
		var err error
		if d.file.file == nil {
			err = d.rewrite(d.base)
		} else {
			err = d.file.append(write, sync)
		}
		switch {
		case err == nil && failed:
			d.logger.Info("The metadata log can be written again.", event.Disk.Attr())
			return nil
		case err == nil:
			return nil
		case !failed:
			d.logger.Error("This controller sits out until its metadata log can be written: free some space or repair the disk.",
				event.Disk.Attr(), "path", d.file.path, "error", err)
			onFailure()
		}
		if wait.Sleep(ctx, quorum.Backoff(start)) != nil {
			return ctx.Err()
		}
	}
}

// compact bounds the log. The entries since the previous snapshot stay in
// memory, for followers that are a little behind.
func (d *disk) compact(applied *state) {
	previous := d.base.index
	if err := d.rewrite(applied); err != nil {
		d.logger.Warn("No snapshot of the metadata could be written, so its log keeps growing.", "path", d.file.path, "error", err)
		d.planCompaction(d.file.end)
		return
	}
	_ = d.memory.Compact(previous) // Fails only if there is nothing to drop.
}

// rewrite writes a new file from memory.
func (d *disk) rewrite(base *state) error {
	write := &pb.Message{
		Snapshot: base.snapshot(),
		Term:     new(d.hard.GetTerm()), Vote: new(d.hard.GetVote()), Commit: new(max(d.hard.GetCommit(), base.index)),
	}
	if last := d.lastIndex(); last > base.index {
		var err error
		if write.Entries, err = d.memory.Entries(base.index+1, last+1, math.MaxUint64); err != nil {
			return err
		}
	}
	if err := d.file.rewrite(write); err != nil {
		return err
	}
	d.base = base
	d.planCompaction(d.file.end)
	return nil
}

// planCompaction lets the log grow by at least the size of its snapshot, so
// that snapshots cost a constant share of all writing.
func (d *disk) planCompaction(from int64) { d.compactAt = from + max(d.compactAfter, d.file.base) }

// lastIndex is safe to call from any goroutine.
func (d *disk) lastIndex() uint64 {
	last, _ := d.memory.LastIndex() // Memory cannot fail.
	return last
}
