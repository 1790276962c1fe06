// Package raft keeps the cluster's metadata in a log that the controllers replicate
// with go.etcd.io/raft. It takes the place of KRaft (KIP-595), with its snapshots
// (KIP-630) and changes of voters (KIP-853).
//
// One goroutine, the loop, owns the Raft node and never waits for I/O; all others hand
// it closures. A second one writes the log, and one for each peer sends messages. The
// applied state is immutable and read without a lock.
package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	handOverTimeout = 500 * time.Millisecond
	loopQueue       = 256
)

var (
	errClosed     = errors.New("the controller is stopping")
	errLogMissing = errors.New("it is missing, though this node holds a cluster's data: check that its volume is mounted, or else run `tidemark controllers recover`")
)

// Options are what a Store needs.
type Options struct {
	Config *config.Node
	FS     vfs.FS
	// Dialer reaches the controller listener of other nodes.
	Dialer wire.Dialer
	// Address is where others reach this node's controller listener, if it has one.
	Address string
	// ClusterID is the cluster that this node's partitions belong to, if any.
	// Such a node helps to found no other.
	ClusterID string
	// NewCluster says that no node outside this process can be calling this one,
	// so it need not listen for any before it founds a cluster.
	NewCluster bool
	// Source, if set, is where the metadata of a new quorum comes from.
	Source Source
	// OnFatal, if set, is told once why the store had to stop. It must not block.
	OnFatal func(error)
	Logger  *slog.Logger
}

// Store is one controller's copy of the metadata log. It is a quorum.Store, a
// quorum.Electorate and a quorum.RaftStore.
type Store struct {
	config      *config.Node
	fs          vfs.FS
	dialer      wire.Dialer
	address     string
	logger      *slog.Logger
	firstVoters []config.Voter // By id.
	expected    string         // The only cluster id to accept, if set.
	hadCluster  bool
	seed        *state
	id          identity
	lock        io.Closer
	disk        *disk

	// These keep a node without a log from founding a second cluster.
	listenUntil    time.Time
	caller         atomic.Pointer[string]
	calledByMember atomic.Bool
	warnOnce       sync.Once

	// These are for a move from ZooKeeper.
	source        Source
	sourceState   atomic.Pointer[sourceState]
	reachesVoters atomic.Bool

	applied atomic.Pointer[state]
	hasLog  chan struct{} // Closed once the node belongs to a cluster.
	calls   chan func(*loop)
	terms   chan *term // Holds the term that Lead has yet to take.
	ctx     context.Context
	stop    context.CancelCauseFunc
	wg      sync.WaitGroup
}

// Open loads the log and starts taking part in the quorum. The caller serves
// Routes on the controller listener.
func Open(o Options) (*Store, error) {
	voters := slices.Concat(o.Config.Quorum.Voters, o.Config.Quorum.FormattedVoters)
	s := &Store{
		config: o.Config, fs: o.FS, dialer: o.Dialer, address: o.Address, logger: o.Logger, source: o.Source,
		firstVoters: slices.SortedFunc(slices.Values(voters), func(a, b config.Voter) int { return cmp.Compare(a.ID, b.ID) }),
		expected:    cmp.Or(o.ClusterID, o.Config.ClusterID), hadCluster: o.ClusterID != "",
		hasLog: make(chan struct{}), calls: make(chan func(*loop), loopQueue), terms: make(chan *term, 1),
	}
	if o.Config.Standalone() {
		s.firstVoters = []config.Voter{{ID: o.Config.ID, Address: o.Address}}
	}
	if err := s.refuseKafka(); err != nil {
		return nil, err
	}
	if err := s.lockFolder(); err != nil {
		return nil, fmt.Errorf("metadata directory %s: %w", s.path(""), err)
	}
	l, err := s.load()
	if err != nil {
		_ = s.lock.Close()
		return nil, fmt.Errorf("metadata log %s: %w", s.path(logName), err)
	}
	s.listenUntil = time.Now().Add(listenTime(o))
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.wg.Go(func() {
		l.run()
		if cause := context.Cause(s.ctx); o.OnFatal != nil && !errors.Is(cause, errClosed) {
			o.OnFatal(cause)
		}
	})
	s.wg.Go(l.runWrites)
	first := slices.Contains(voterIDs(s.firstVoters), s.id.Node)
	s.updateMetaProperties(!first && s.applied.Load().index == 0)
	if s.source != nil {
		s.wg.Go(func() { s.migrate(s.ctx) })
	} else if first {
		s.wg.Go(func() { s.bootstrap(s.ctx) })
		s.wg.Go(func() { s.joinAsNamed(s.ctx) })
	} else if o.Config.Quorum.AutoJoin {
		s.wg.Go(func() { s.askToJoin(s.ctx) })
	}
	return s, nil
}

func (s *Store) load() (l *loop, err error) {
	if s.disk, err = s.openDisk(); err != nil {
		return nil, err
	}
	s.id = s.disk.file.id
	if s.disk.base.index == 0 {
		err = s.inspectEmpty()
	}
	if err == nil {
		l, err = newLoop(s)
	}
	if err != nil {
		s.disk.file.close()
	}
	return l, err
}

// inspectEmpty finds out what a node without a log may do towards a new cluster.
func (s *Store) inspectEmpty() (err error) {
	if _, err := s.fs.Stat(s.path(damagedName)); err == nil {
		s.hadCluster = true
	}
	if s.seed, err = s.readSeed(); err != nil {
		return err
	}
	switch {
	case s.seed != nil && conflict(s.seed.image.ClusterID, s.expected):
		return fmt.Errorf("its seed is of cluster %s, but this node belongs to cluster %s", s.seed.image.ClusterID, s.expected)
	case s.seed != nil:
		s.expected = s.seed.image.ClusterID
	case s.hadCluster && s.alone() && s.address == "": // Otherwise the quorum may have grown: see bootstrap.
		return errLogMissing
	}
	return nil
}

// Close stops the store and frees its directory. HandOver comes first in an
// orderly stop.
func (s *Store) Close() error {
	s.stop(errClosed)
	s.wg.Wait()
	s.disk.file.close()
	var err error
	if errors.Is(context.Cause(s.ctx), errRolledBack) {
		err = s.setLogAside()
	}
	return errors.Join(err, s.lock.Close())
}

// Lead waits until this node is the Raft leader and has applied the whole log.
func (s *Store) Lead(ctx context.Context) (quorum.Term, error) {
	t, err := receive(ctx, s, s.terms)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// HandOver passes leadership to the best follower, and waits briefly for it.
func (s *Store) HandOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	_ = s.await(ctx, func(l *loop) (bool, error) {
		l.resigning = true
		return !l.handOver(), nil
	})
}

// Image returns the metadata as far as this node has applied it. It serves a
// node that is only a controller, and so has no quorum.Client.
func (s *Store) Image() *metadata.Image { return s.applied.Load().image }

// Describe returns this node's view of the quorum.
func (s *Store) Describe() status.Quorum {
	views := make(chan status.Quorum, 1)
	s.post(func(l *loop) { views <- l.describe() })
	if view, err := receive(s.ctx, s, views); err == nil {
		return view
	}
	return status.Quorum{Node: s.id.Node, Leader: metadata.NoBroker}
}

func (s *Store) clusterID() string { return cmp.Or(s.Image().ClusterID, s.expected) }

// post runs f on the loop, unless the store stops first.
func (s *Store) post(f func(*loop)) {
	select {
	case s.calls <- f:
	case <-s.ctx.Done():
	}
}

// onLoop runs f on the loop and returns its error.
func (s *Store) onLoop(ctx context.Context, f func(*loop) error) error {
	return s.await(ctx, func(l *loop) (bool, error) { return true, f(l) })
}

// await runs step on the loop, now and after everything that happens there,
// until it is done or fails, or ctx ends.
func (s *Store) await(ctx context.Context, step func(*loop) (done bool, err error)) error {
	result := make(chan error, 1)
	s.post(func(l *loop) {
		l.waiters = append(l.waiters, func() bool {
			if ctx.Err() != nil {
				return true
			}
			done, err := step(l)
			if done || err != nil {
				result <- err
			}
			return done || err != nil
		})
	})
	outcome, err := receive(ctx, s, result)
	return cmp.Or(err, outcome)
}

func receive[T any](ctx context.Context, s *Store, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	case <-s.ctx.Done():
		return value, context.Cause(s.ctx)
	}
}
