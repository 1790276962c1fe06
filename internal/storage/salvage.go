package storage

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Salvage is for a damaged log with no good copy: it keeps every batch that is still whole, leaves
// gaps for the rest, and saves the original files in the directory returned. Offsets known to have
// been used are not used again. It does nothing to a log with no known damage.
func (l *Log) Salvage() (aside string, err error) { return exclusively(l, lockedLog.salvage) }

func (l lockedLog) salvage() (aside string, err error) {
	d := l.Damage()
	if d == nil {
		return "", nil
	}
	s := salvage{lockedLog: l, oldGapsEnd: l.GapsEnd(), epoch: l.EpochAt(d.base - 1), history: l.Epochs(), known: l.End()}
	if err = l.sync(); err == nil {
		err = l.leaveWAL()
	}
	if err == nil {
		aside, err = s.run(d.base)
	}
	if err == nil || s.changed {
		if err := l.dir.must(l.reload()); err != nil {
			return "", err
		}
	}
	if err != nil {
		return "", l.dir.check(err)
	}
	l.dir.logger.Warn(fmt.Sprintf("The damaged log of %s was salvaged, giving up %d unreadable bytes from offset %d on. The original files are in %s.",
		l.name.folder(), s.lost, d.Offset, aside), l.attrs(event.PossibleLoss)...)
	return aside, nil
}

type salvage struct {
	lockedLog
	oldGapsEnd int64 // beyond it, a gap that no skipped bytes explain is damage
	epoch      int32 // of the last batch kept
	// history is right for the offsets below known, whatever their batches say.
	history epoch.History
	known   int64
	lost    int64
	changed bool
}

// run rewrites the segments from an offset on that are not whole.
func (s *salvage) run(from int64) (aside string, err error) {
	r := recovery{lockedLog: s.lockedLog, summaries: map[int64]segment.Summary{}, flushed: max(s.dir.offsetsFile.Get(s.logID).Flushed, s.End())}
	ls, err := listFolder(s.dir.fs, s.folder())
	if err == nil {
		err = r.readSummaries(ls.checkpoints)
	}
	if err == nil {
		err = s.loadEpochs(ls.checkpoints)
	}
	if err == nil {
		err = s.dropEpochFile() // It may contradict the batches that stand in for lost ones.
	}
	if err == nil {
		aside, err = s.dir.newAside(s.name, "salvaged")
	}
	if i, found := slices.BinarySearch(ls.segments, from); !found && err == nil {
		ls.segments, err = slices.Insert(ls.segments, i, from), vfs.WriteFile(s.dir.fs, segmentPath(s.folder(), from), nil, false)
	}
	for i, base := range ls.segments {
		end, limit := r.flushed, int64(math.MaxInt64)
		if i+1 < len(ls.segments) {
			end, limit = ls.segments[i+1], ls.segments[i+1]
		} else if !s.blocked() {
			limit = end
		}
		if err == nil && base >= from {
			err = s.segment(base, end, limit, base == from, aside)
		}
	}
	return aside, err
}

// loadEpochs takes the epoch history from the last intact checkpoint, if that is beyond the damage.
func (s *salvage) loadEpochs(checkpoints []int64) error {
	for _, base := range slices.Backward(checkpoints) {
		r, err := s.restoreFile(base)
		if err == nil && r.Next > s.known {
			s.history, s.known = r.epochs, r.Next
		}
		if !segment.IsAbsent(err) {
			return err
		}
	}
	return nil
}

// epochAt returns the epoch that is known to have written an offset, or else the one claimed.
func (s *salvage) epochAt(offset int64, claimed int32) int32 {
	if e := s.history.At(offset); e != epoch.None && offset < s.known {
		return e
	}
	return claimed
}

// segment salvages one file, whose offsets must reach end and may reach limit. One
// known to be damaged is rewritten even if it seems whole, to void its checkpoint.
func (s *salvage) segment(base, end, limit int64, damaged bool, aside string) error {
	path := segmentPath(s.folder(), base)
	f, err := s.dir.fs.OpenFile(path, readFlags)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return err
	}
	out, err := s.beginRewrite(base)
	if err != nil {
		return err
	}
	defer out.discard()
	if err := s.copyIntact(segment.NewScanner(f, 0, size, make([]byte, scanWindow)), out, limit); err != nil {
		return err
	}
	if !damaged && out.Size == size && out.Next >= end {
		return nil
	}
	s.lost += size - out.Size
	if last := max(end-1, base); out.Next <= last {
		s.epoch = s.epochAt(last, max(s.epoch, 0))
		err = out.add(batch.Placeholder(last, s.epoch, time.Now().UnixMilli()))
	}
	if err == nil {
		err = out.finish()
	}
	if err == nil {
		err = s.dir.copyAside(path, 0, segmentPath(aside, base))
	}
	if err == nil {
		err = s.raiseGapsEnd(out.Next)
	}
	if err != nil {
		return err
	}
	s.changed = true
	sw, err := out.commit()
	if err != nil {
		return err
	}
	return finishSwap(s.dir.fs, s.folder(), sw)
}

// copyIntact copies the batches that are intact and in order. Each is held back until the next is
// seen, which may show that its offset or epoch, which have no checksum, is too high.
func (s *salvage) copyIntact(scanner *segment.Scanner, out *rewrite, limit int64) error {
	var held batch.Batch
	for skipped, more := false, true; more; {
		b, err := scanner.Next()
		if err == nil && b == nil {
			break
		} else if err == nil {
			b, err = scanner.Whole()
		}
		if segment.IsCorrupt(err) {
			skipped = true
			if more, err = scanner.Resync(out.Next); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		b.SetLeaderEpoch(s.epochAt(b.BaseOffset(), b.LeaderEpoch()))
		last := segment.StepAt(out.Next, s.epoch)
		if held != nil {
			last = last.Then(held)
		}
		switch follows, replaces := s.place(b, last, skipped); {
		case b.NextOffset() > limit || !follows && !replaces:
			skipped = true
			continue
		case follows && held != nil:
			s.epoch, err = held.LeaderEpoch(), out.add(held)
		}
		if held, skipped = append(held[:0], b...), false; err != nil {
			return err
		}
	}
	if held == nil {
		return nil
	}
	s.epoch = held.LeaderEpoch()
	return out.add(held)
}

// place reports whether a batch can follow the last one, or can only replace it. Any gap is allowed
// where bytes were skipped.
func (s *salvage) place(b batch.Batch, last segment.Step, skipped bool) (follows, replaces bool) {
	gapsEnd := s.oldGapsEnd
	if skipped {
		gapsEnd = math.MaxInt64
	}
	return segment.Follows(b, last.To, last.ToEpoch, gapsEnd) == nil,
		last.ContradictedBy(b) && segment.Follows(b, last.From, last.FromEpoch, math.MaxInt64) == nil
}
