package replica

import (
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
	// Courier, if set, passes the batch on to the followers and the disk.
	Courier *Courier
}

// Written says where a batch is.
type Written struct {
	Base, Last    int64
	LogStart      int64
	LogAppendTime int64 // or -1
	Epoch         int32
	// Pending is set if the write may be acknowledged only after AwaitCommit.
	Pending bool

	local bool // it was written with acks=1
}

// Append adds a batch to the leader's log and offers it to the followers. A
// retry by an idempotent producer is not written again, but waits like the
// original, which the followers may still lack.
func (p *Partition) Append(w Write) (Written, error) {
	now := time.Now()
	cfg, err := p.admit(w)
	if err == nil && w.Origin == storage.FromClient {
		w.Records, err = batch.Validate(w.Records, batch.RulesFor(cfg, now))
	}
	if err != nil {
		return Written{}, err
	}

	at, epoch, err := p.write(w, now)
	defer p.unlock()
	if err != nil {
		return Written{}, err
	}
	written := Written{Base: at.Base, Last: at.Last, LogStart: p.log.Start(), LogAppendTime: -1, Epoch: epoch}
	if cfg.LogAppendTime {
		written.LogAppendTime = at.MaxTimestamp
	}
	written.local = w.Acks != AcksAll
	written.Pending = w.Acks == AcksAll || w.Acks != 0 && p.acknowledged(time.Now()) <= at.Last
	return written, nil
}

// admit refuses a write that cannot succeed, before any work is spent on it.
func (p *Partition) admit(w Write) (*config.Topic, error) {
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
	if err := p.checkMirror(w.Origin); err != nil {
		return err
	}
	return p.checkAcks(w.Acks)
}

func (p *Partition) checkAcks(acks int16) error {
	if acks == AcksAll && !p.leader.Writable() {
		return errcode.New(kerr.NotEnoughReplicas,
			"Fewer than min.insync.replicas=%d replicas of %s are in sync, so acks=all is refused until one returns.", p.minISR, p)
	}
	return nil
}

// write puts the batch in the log. It returns holding mu, and without an error
// only if the replica still leads.
func (p *Partition) write(w Write, now time.Time) (at storage.Appended, epoch int32, err error) {
	p.pen.Lock()
	defer p.pen.Unlock()
	p.mu.Lock()
	if err := p.checkWrite(w); err != nil {
		return at, 0, err
	}
	epoch = p.epoch
	p.beginWrite(now)
	p.mu.Unlock()

	at, err = p.log.AppendLeader(w.Records, storage.Write{Epoch: epoch, Origin: w.Origin, Guard: w.Guard, TxnVersion: w.TxnVersion})

	p.mu.Lock()
	now = time.Now()
	if err == nil && p.leader != nil {
		p.leader.Appended(at.Last+1, now)
		p.leader.Stored(p.stored())
		p.passOn(w, now)
	}
	p.endWrite(now, err)
	if err == nil && (p.leader == nil || p.ledSince > epoch) {
		err = kerr.NotLeaderForPartition
	}
	return at, epoch, err
}

// Tail returns a stand-in for everything in the leader's log. Once AwaitCommit
// has passed it, all that any earlier leader acknowledged can be read.
func (p *Partition) Tail(epoch int32) (Written, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(epoch); err != nil {
		return Written{}, err
	}
	end := p.leader.End()
	return Written{Base: end, Last: end - 1, LogStart: p.log.Start(), LogAppendTime: -1, Epoch: p.epoch, Pending: true}, nil
}

// BeginVerification is storage.Log.BeginVerification on the leader.
func (p *Partition) BeginVerification(producerID int64, producerEpoch int16, sequence int32) (storage.Guard, error) {
	if err := p.leading(); err != nil {
		return storage.NoGuard, err
	}
	return p.log.BeginVerification(producerID, producerEpoch, sequence)
}

// Producers lists the producers that the leader remembers.
func (p *Partition) Producers() ([]storage.Producer, error) {
	if err := p.leading(); err != nil {
		return nil, err
	}
	return p.log.Producers(), nil
}

func (p *Partition) leading() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.checkLeader(AnyEpoch)
}
