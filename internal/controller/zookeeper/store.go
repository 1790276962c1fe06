// Package zookeeper keeps the metadata in ZooKeeper, in Kafka's layout, and has
// the brokers choose their controller there.
//
// A Store has one session at a time. Under it, one goroutine keeps the broker's
// ephemeral znode, and another watches /controller and runs this node's terms.
// Both have ended before the next session opens. Every write of a term is a multi
// that first checks the version of /controller_epoch.
//
// The store, the session and the term each have a mutex for a few fields. None is
// held across I/O, or taken under another.
package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/migration"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// retryDelay keeps a failure that repeats from spinning.
const retryDelay = 200 * time.Millisecond

// Options are what a Store needs.
type Options struct {
	Ensemble
	Config *config.Node
	// ClusterID is the cluster that the broker's data belongs to, if any.
	ClusterID string
	// Image returns the broker's copy of the metadata.
	Image func() *metadata.Image
	// Dialer reaches the inter-broker listener of brokers, to probe them.
	Dialer wire.Dialer
	// CheckMigration is set on a broker that is prepared for a move to Raft. Once that is
	// finalized the store does nothing more, and the broker goes on with the voters.
	CheckMigration func(ctx context.Context, clusterID string) migration.Report
	// OnFatal is told once why the node cannot go on. It must not block.
	OnFatal func(error)
}

// Store is a quorum.Store and a quorum.Registry.
type Store struct {
	Options
	self  metadata.Registration
	terms chan *term
	lost  chan string // Addresses of controllers that may have died.

	handingOver context.Context // Ends with HandOver.
	handOver    context.CancelFunc

	mu   sync.Mutex
	view view

	ctx  context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup
}

// view is what the node last saw of ZooKeeper.
type view struct {
	session    *session
	clusterID  string
	epoch      int32
	controller metadata.Registration // Its ID is NoBroker if there is none.
}

// New returns a store that does nothing until Register.
func New(o Options) *Store {
	s := &Store{Options: o, terms: make(chan *term), lost: make(chan string, 1)}
	s.view = view{clusterID: o.ClusterID, controller: noController()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.handingOver, s.handOver = context.WithCancel(s.ctx)
	return s
}

func noController() metadata.Registration { return metadata.Registration{ID: metadata.NoBroker} }

// Register implements quorum.Registry.
func (s *Store) Register(r metadata.Registration) {
	s.self = r
	s.wg.Go(s.run)
}

// Close ends the session. The quorum.Server must have been closed.
func (s *Store) Close() {
	s.stop()
	s.wg.Wait()
}

func (s *Store) run() {
	for first := true; ; first = false {
		err := s.runSession(first)
		s.update(func(v *view) { v.controller = noController() })
		if errors.Is(err, zk.ErrNoAuth) || errors.Is(err, zk.ErrAuthFailed) {
			err = fatalf("ZooKeeper denies this node access: set tidemark.zookeeper.digest as on the other brokers: %w", err)
		}
		if s.ctx.Err() != nil {
			return
		}
		if errors.Is(err, errMoved) {
			s.update(func(v *view) { v.session, v.epoch = nil, -1 })
			s.Logger.Info(fmt.Sprintf("Broker %d has left ZooKeeper, because %v.", s.self.ID, err), event.Broker.Attr(), "broker", s.self.ID)
			return
		}
		if _, final := errors.AsType[fatalError](err); final || errors.Is(err, zk.ErrInvalidPath) {
			s.OnFatal(err)
			return
		}
		s.Logger.Warn(fmt.Sprintf("Broker %d registers with ZooKeeper again: %v.", s.self.ID, err), event.Broker.Attr(), "broker", s.self.ID)
		if !errors.Is(err, errExpired) {
			_ = wait.Sleep(s.ctx, 5*retryDelay)
		}
	}
}

// runSession does the node's work under one session, and returns why that ended.
func (s *Store) runSession(first bool) error {
	session, err := s.open(s.ctx)
	if err != nil {
		return fatalError{err}
	}
	defer session.close()
	s.update(func(v *view) { v.session = session })
	group, ctx := errgroup.WithContext(session.ctx)
	if !first {
		err = session.authenticate(ctx)
	} else if err = session.authenticateWithin(ctx); err != nil && session.ctx.Err() == nil {
		err = fatalError{err}
	}
	if err != nil {
		return err
	}
	cluster, err := s.join(ctx, session)
	if err == nil && first {
		// The records may be closed though all else is open. A broker that is denied
		// them could never be controller, and is told so before it has any work.
		_, err = session.get(ctx, recordsPath)
	}
	if err == nil {
		// Only the rightful owner of a broker's id may become controller.
		err = s.register(ctx, session)
	}
	if err != nil {
		return err
	}
	group.Go(func() error {
		return watchLoop(ctx, session.watch, idPath(s.self.ID), func(<-chan zk.Event) error { return s.register(ctx, session) })
	})
	if s.CheckMigration != nil {
		group.Go(func() error { return s.reportOnVoters(ctx, session, cluster.id) })
	}
	group.Go(func() error { return candidate{s, session, cluster}.runElection(ctx) })
	return group.Wait()
}

func (s *Store) update(change func(*view)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.view)
}

func (s *Store) current() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}

// Lead implements quorum.Store.
func (s *Store) Lead(ctx context.Context) (quorum.Term, error) {
	select {
	case t := <-s.terms:
		return t, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// HandOver implements quorum.Store.
func (s *Store) HandOver(context.Context) { s.handOver() }

// Describe implements quorum.Store. The controller is the only member.
func (s *Store) Describe() status.Quorum {
	v := s.current()
	described := status.Quorum{
		ClusterID: v.clusterID, Node: s.Config.ID, Leader: metadata.NoBroker, Epoch: int64(v.epoch),
		Committed: s.Image().Position.Sequence + 1,
	}
	if v.controller.ID != metadata.NoBroker && !v.session.timedOut() {
		described.Leader = v.controller.ID
		described.Controllers = []status.Member{{ID: v.controller.ID, Address: v.controller.InternalAddress(), End: described.Committed}}
	}
	return described
}

// Controller implements quorum.Registry.
func (s *Store) Controller() string {
	controller := s.current().controller
	return controller.InternalAddress()
}

// ControllerListener implements quorum.Registry.
func (s *Store) ControllerListener() string { return s.current().controller.InterBrokerListener }

// Lost implements quorum.Registry.
func (s *Store) Lost(address string) {
	select {
	case s.lost <- address:
	default: // The session timeout remains.
	}
}

// Problem implements quorum.Registry.
func (s *Store) Problem() error {
	if session := s.current().session; session != nil {
		return session.problem()
	}
	return nil
}
