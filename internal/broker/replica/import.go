package replica

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Import is a stretch of another cluster's log, for a mirrored topic's leader.
type Import struct {
	// Mirror is the state that the topic must be in.
	Mirror config.Mirror
	// Batches are appended only if the log ends at From. They are stamped in place, and not kept.
	Batches []byte
	From    int64
	// Start raises the log's start, at most to the high watermark.
	Start int64
}

// Import appends batches at the offsets they carry, and returns Tail.
func (p *Partition) Import(in Import) (Written, error) {
	if err := p.writeImport(in); err != nil {
		return Written{}, err
	}
	if start, _ := p.Stable(); min(in.Start, p.log.HighWatermark()) > start {
		ctx, cancel := context.WithTimeout(p.m.tasks.ctx, remoteReadTimeout)
		defer cancel()
		if err := p.advanceStart(ctx, min(in.Start, p.log.HighWatermark())); err != nil {
			return Written{}, err
		}
	}
	return p.Tail(AnyEpoch)
}

// writeImport takes appendMu even with nothing to write, to wait out any write from
// before the topic was mirrored.
func (p *Partition) writeImport(in Import) error {
	var (
		epoch   int32
		refusal error
	)
	err := p.changeLog(time.Now(), func() bool {
		epoch, refusal = p.epoch, p.checkImport(in)
		return refusal == nil && len(in.Batches) > 0 && p.log.End() == in.From
	}, func() error {
		return p.log.AppendImported(in.Batches, epoch)
	}, func(now time.Time, _ error) {
		if end := p.log.End(); end > in.From && p.leader != nil {
			p.replicate(end, nil, now) // Also after a failure, which may have written some.
		}
	})
	return cmp.Or(err, refusal)
}

func (p *Partition) checkImport(in Import) error {
	if err := p.checkLeader(AnyEpoch); err != nil {
		return err
	}
	switch mirror := p.config.Mirror; {
	case mirror != in.Mirror:
		// It is retriable, since this broker may only be behind.
		return errcode.New(kerr.InconsistentTopicID, "The %s of %s is %q, not %q.", config.MirrorKey, p, mirror, in.Mirror)
	case len(in.Batches) == 0 && in.Start == 0:
		return nil
	case mirror.Stage != config.MirrorCopying:
		return errcode.New(kerr.PolicyViolation, "%s is not being mirrored, so nothing can be imported.", p)
	}
	return p.leader.checkMinISR()
}

// checkMirror keeps other writes out of a mirrored topic, where they would take the source's
// offsets. One that is only claimed may yet turn out to have a transaction of its own to end.
func (p *Partition) checkMirror(origin storage.Origin) error {
	if m := p.config.Mirror; !m.Guarded() || m.Stage == config.MirrorClaimed && origin != storage.FromClient {
		return nil
	}
	return errcode.New(kerr.PolicyViolation,
		"%s is being mirrored from another cluster, and takes writes only after `tidemark mirror --cut-over`.", p)
}

// Stable returns the log's start and its last stable offset. Both are 0 if the log could not be opened.
func (p *Partition) Stable() (start, stable int64) {
	if p.log == nil {
		return 0, 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	start, _ = p.logStart()
	return max(start, 0), p.log.LastStable()
}
