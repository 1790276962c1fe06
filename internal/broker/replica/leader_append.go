package replica

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// AcksAll is the Write.Acks that waits for every in-sync replica.
const AcksAll int16 = -1

// Write is one batch for the leader to append.
type Write struct {
	// Records is stamped in place, and not kept.
	Records []byte
	// Acks is 0, 1 or AcksAll.
	Acks int16
	// Origin says whether Records comes from a client, and so must be validated.
	Origin storage.Origin
	// LeaderEpoch is the epoch in which a coordinator made the batch. A client's
	// write has none, and ignores it.
	LeaderEpoch int32
	// Guard and TxnVersion are as in storage.Write.
	Guard      storage.Guard
	TxnVersion int8
	// Batcher, if set, delays the fetch responses and the flush until its Dispatch.
	Batcher *AppendBatcher
}

// Written says where a batch is.
type Written struct {
	Base, Last    int64
	LogStart      int64
	LogAppendTime int64 // or -1
	Epoch         int32
	// Pending is set if the write may be acknowledged only after AwaitCommit.
	Pending bool

	acksOne bool
}

// Append adds a batch to the leader's log and offers it to the followers. A
// retry by an idempotent producer is not written again, but waits like the
// original, which the followers may still lack.
func (p *Partition) Append(w Write) (written Written, err error) {
	now := time.Now()
	cfg, err := p.precheck(w)
	if err == nil && w.Origin == storage.FromClient {
		w.Records, err = batch.Validate(w.Records, batchRules(cfg, now))
		if rules := &cfg.SchemaValidation; err == nil && (rules.Keys || rules.Values) {
			err, now = p.m.checkSchemas(p.topic, *rules, w.Records), time.Now()
		}
	}
	if err != nil {
		return Written{}, err
	}
	var (
		at      storage.Appended
		epoch   int32
		refusal error
	)
	err = p.changeLog(now, func() bool {
		epoch, refusal = p.epoch, p.checkWrite(w)
		return refusal == nil
	}, func() (err error) {
		at, err = p.log.AppendLeader(w.Records, storage.Write{Epoch: epoch, Origin: w.Origin, Guard: w.Guard, TxnVersion: w.TxnVersion})
		return err
	}, func(now time.Time, err error) {
		if err != nil || p.leader == nil {
			refusal = kerr.NotLeaderForPartition
			return
		}
		p.replicate(at.Last+1, w.Batcher.accept(len(w.Records)), now)
		logStart, _ := p.logStart()
		written = Written{Base: at.Base, Last: at.Last, LogStart: logStart, LogAppendTime: -1, Epoch: epoch}
		if cfg.LogAppendTime {
			written.LogAppendTime = at.MaxTimestamp
		}
		written.acksOne = w.Acks != AcksAll
		written.Pending = w.Acks == AcksAll || w.Acks != 0 && p.leader.acksOneEnd(now) <= at.Last
	})
	// Producers take a gap for lost records. It may only be that they wrote to a newer leader.
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) && !p.m.controller.Leased(time.Now()) {
		err = kerr.NotLeaderForPartition
	}
	return written, cmp.Or(err, refusal)
}

// precheck refuses a write that cannot succeed, before any work is spent on it.
func (p *Partition) precheck(w Write) (*config.Topic, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config, p.checkWrite(w)
}

func (p *Partition) checkWrite(w Write) error {
	if err := p.checkLeader(AnyEpoch); err != nil {
		return err
	}
	if w.Origin != storage.FromClient && w.LeaderEpoch != AnyEpoch && w.LeaderEpoch != p.epoch {
		return kerr.NotLeaderForPartition
	}
	if err := cmp.Or(p.checkMirror(w.Origin), p.checkRestore()); err != nil || w.Acks != AcksAll {
		return err
	}
	return p.leader.checkMinISR()
}

func (l *leader) checkMinISR() error {
	if l.isr.Writable() {
		return nil
	}
	return errcode.New(kerr.NotEnoughReplicas,
		"Fewer than min.insync.replicas=%d replicas of %s are in sync, so acks=all is refused until one returns.", l.minISR, l)
}

// replicate sends the leader's log, which now reaches end, on its way to the disk
// and the followers: at once, or with the batcher's other appends.
func (p *Partition) replicate(end int64, b *AppendBatcher, now time.Time) {
	l := p.leader
	l.isr.Appended(end, now)
	l.isr.Stored(p.storedEnd())
	if b == nil {
		p.maybeFlush(now)
	} else if p.flushes() && !slices.Contains(b.unflushed, p) {
		b.unflushed = append(b.unflushed, p)
	}
	l.appending = true
	l.step(now)
	l.appending = false
	// This includes sessions that an earlier append queued: its batcher may be stuck.
	for i := range l.remotes.list {
		if r := &l.remotes.list[i]; r.urgent {
			r.session.wakeOrDefer(b)
		}
	}
}

// Tail returns an empty write at the end of the leader's log. Once AwaitCommit
// has passed it, all that any earlier leader acknowledged can be read.
func (p *Partition) Tail(epoch int32) (Written, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(epoch); err != nil {
		return Written{}, err
	}
	end := p.leader.isr.End()
	return Written{Base: end, Last: end - 1, LogStart: p.log.Start(), LogAppendTime: -1, Epoch: p.epoch, Pending: true}, nil
}

// BeginVerification is storage.Log.BeginVerification on the leader.
func (p *Partition) BeginVerification(producerID int64, producerEpoch int16, sequence int32) (storage.Guard, error) {
	if err := p.checkLeading(); err != nil {
		return storage.NoGuard, err
	}
	return p.log.BeginVerification(producerID, producerEpoch, sequence)
}

// Producers lists the producers that the leader remembers.
func (p *Partition) Producers() ([]storage.Producer, error) {
	if err := p.checkLeading(); err != nil {
		return nil, err
	}
	return p.log.Producers(), nil
}

func (p *Partition) checkLeading() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.checkLeader(AnyEpoch)
}

// batchRules returns what a topic asks of a batch that arrives at a given time.
func batchRules(topic *config.Topic, now time.Time) batch.Rules {
	rules := batch.Rules{
		MaxBytes:        topic.MaxMessageBytes,
		MaxDecompressed: topic.MaxDecompressedBytes,
		Compacted:       topic.Compact,
		Compression:     topic.Compression,
		LogAppendTime:   topic.LogAppendTime,
		Now:             now.UnixMilli(),
		Earliest:        math.MinInt64,
		Latest:          math.MaxInt64,
	}
	if topic.TimestampBeforeMax != config.Forever {
		rules.Earliest = rules.Now - topic.TimestampBeforeMax.Milliseconds()
	}
	if topic.TimestampAfterMax != config.Forever {
		rules.Latest = rules.Now + topic.TimestampAfterMax.Milliseconds()
	}
	return rules
}
