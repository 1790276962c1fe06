package raft

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

var errDeposed = errors.New("this node no longer leads the controller quorum")

// term is a period in which this node leads, and the log holds only what it has
// applied or proposed.
type term struct {
	store    *Store
	raftTerm uint64
	image    *metadata.Image
	level    int16  // as of the last commit
	encoded  []byte // the last commit's records
	done     chan struct{}

	began            time.Time
	predecessor      int32
	predecessorHeard time.Time
	confirmed        atomic.Pointer[time.Time] // Nil for a sole voter.
}

// reviewTerm starts or ends the term, to match Raft's state.
func (l *loop) reviewTerm() {
	status := l.node.BasicStatus()
	leads := status.RaftState == raft.StateLeader
	if l.active != nil && (!leads || l.active.raftTerm != status.GetTerm()) {
		l.endTerm()
	}
	if l.active == nil && leads && l.state.term == status.GetTerm() && !l.resigning {
		l.active = &term{store: l.Store, raftTerm: status.GetTerm(), image: l.state.image, level: l.state.image.Level(), done: make(chan struct{})}
		l.succeed(l.active)
		l.terms <- l.active
	}
}

func (l *loop) endTerm() {
	if l.active == nil {
		return
	}
	close(l.active.done)
	l.active, l.proposal = nil, nil
	select {
	case <-l.terms:
	default:
	}
}

// committed hands the entry just applied to its proposer, if that is this node.
func (l *loop) committed() {
	if l.proposal != nil && l.active.raftTerm == l.state.term {
		l.proposal <- l.state.image
		l.proposal = nil
	}
}

func (t *term) Commit(ctx context.Context, records []metadata.Record) (*metadata.Image, error) {
	t.encoded = metadata.Encode(records, t.level)
	data := payload(uint32(t.store.id.Node), t.encoded)
	result := make(chan *metadata.Image, 1)
	err := t.store.await(ctx, func(l *loop) (bool, error) {
		if l.active != t {
			return false, errDeposed
		}
		// Raft takes no proposal during a hand-over, which may yet fail.
		if l.node.Propose(data) != nil {
			return false, nil
		}
		l.proposal = result
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	select {
	case image := <-result:
		t.level = image.Level()
		return image, nil
	case <-t.done:
		return nil, errDeposed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// BrokerEpoch is the index of the next entry: above every epoch in the log.
func (t *term) BrokerEpoch(context.Context, *metadata.Registration) (int64, error) {
	return int64(t.store.applied.Load().index) + 1, nil
}

// Resign of a term that Raft has not ended retires the node: an entry may be on
// its way, so another term cannot start from what has been applied.
func (t *term) Resign() {
	t.store.post(func(l *loop) {
		if l.active == t {
			l.resigning = true
			l.endTerm()
		}
	})
}

func (t *term) Encoded() []byte                  { return t.encoded }
func (t *term) Image() *metadata.Image           { return t.image }
func (t *term) Holds(*metadata.Broker) bool      { return true }
func (t *term) Events() <-chan quorum.StoreEvent { return nil }
func (t *term) Done() <-chan struct{}            { return t.done }
