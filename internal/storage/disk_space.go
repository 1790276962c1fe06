package storage

import (
	"fmt"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	// maxHeadroom is the most room that appends leave on a disk, for checkpoints,
	// the offsets file and the controller. On a small disk it is one of headroomParts.
	maxHeadroom   = 64 << 20
	headroomParts = 50
	// A segment of a compacted log takes at most one of compactedParts of its disk,
	// which bounds the room that appends leave for rewriting one.
	compactedParts = 20
	// maxAllowance is the most that is appended between two looks at the free space.
	maxAllowance = 16 << 20
	// A disk with less than one of reserveParts free is nearly full. Balancing fills none further either.
	reserveParts = 5
)

// diskSpace is what a directory knows of the free space on its volume.
type diskSpace struct {
	full       atomic.Bool
	nearlyFull atomic.Bool  // as last measured
	allowance  atomic.Int64 // bytes that may be appended before measuring again
	capacity   atomic.Int64 // of the volume, or 0 if it does not say
	largest    atomic.Int64 // of the segments that compacted logs have had here since start-up
}

func headroom(u vfs.Usage) int64 { return min(u.Total/headroomParts, maxHeadroom) }

// appendable returns how many bytes appends may still use. Compaction must write a segment's
// replacement before it can free anything, so that much is held back.
func (s *diskSpace) appendable(u vfs.Usage) int64 {
	if u.Total <= 0 {
		return maxAllowance // The volume does not say, so only a failed write can.
	}
	return u.Free - headroom(u) - min(s.largest.Load(), u.Total/compactedParts)
}

// segmentBytes returns the size at which a log with these settings rolls.
func (s *diskSpace) segmentBytes(cfg *config.Topic) int64 {
	if capacity := s.capacity.Load(); cfg.Compact && capacity > 0 {
		return min(cfg.SegmentBytes, capacity/compactedParts)
	}
	return cfg.SegmentBytes
}

// reserveSpaceToCompact makes appends leave enough space to rewrite these segments. The caller
// holds mu.
func (l *logState) reserveSpaceToCompact(segments ...*logSegment) {
	if l.cfg == nil || !l.cfg.Compact {
		return
	}
	largest := &l.dir.largest
	for _, seg := range segments {
		for was := largest.Load(); was < seg.Size && !largest.CompareAndSwap(was, seg.Size); {
			was = largest.Load()
		}
	}
}

// requireSpace returns ErrFull unless there is room to append so many bytes.
func (d *dir) requireSpace(bytes int) error {
	if !d.takeSpace(int64(bytes)) {
		d.setFull(true)
		return ErrFull
	}
	return nil
}

// takeSpace counts so many bytes as used, and reports whether they were available.
func (d *dir) takeSpace(bytes int64) bool {
	if d.allowance.Add(-bytes) >= 0 {
		return true
	}
	left := d.appendable(d.measure()) - bytes
	if left >= 0 {
		d.allowance.Store(min(left/2, maxAllowance))
	}
	return left >= 0
}

// rewritable returns how many bytes a rewrite may take now: all that appends
// leave for it, and half of the headroom, since a rewrite can outgrow its source.
func (d *dir) rewritable() int64 {
	u := d.measure()
	if u.Total <= 0 {
		return config.Unlimited
	}
	return u.Free - headroom(u)/2
}

// stillFull reports whether the disk was full, and has not gained room since.
func (d *dir) stillFull() bool {
	if d.full.Load() {
		d.measure()
	}
	return d.full.Load()
}

// measure returns the volume's usage, or zeros, and notices when the disk is full.
// It counts as full until it has twice its headroom, so that the log does not flap.
func (d *dir) measure() vfs.Usage {
	u, err := d.fs.Usage(d.path)
	if err != nil {
		return vfs.Usage{}
	}
	d.capacity.Store(u.Total)
	d.nearlyFull.Store(u.Free < u.Total/reserveParts)
	if appendable := d.appendable(u); appendable <= 0 {
		d.setFull(true)
	} else if appendable >= headroom(u) {
		d.setFull(false)
	}
	return u
}

func (d *dir) setFull(full bool) {
	if full {
		d.allowance.Store(0)
	}
	switch was := d.full.Swap(full); {
	case full && !was:
		d.logger.Error(fmt.Sprintf("The disk under %s is full, so writes to its partitions are refused. "+
			"Reads, deletion, retention and compaction go on, and writes resume once there is room.", d.path), event.Disk.Attr())
	case was && !full:
		d.logger.Info(fmt.Sprintf("The disk under %s has room again, so writes resume.", d.path), event.Disk.Attr())
	}
}
