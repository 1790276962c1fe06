package zookeeper

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	// registerGrace is how long after an outage of ZooKeeper a broker may lack its znode
	// without being fenced. All sessions may have expired together, and the first broker
	// back must not fence the rest.
	registerGrace  = 3 * time.Second
	connectionPoll = 50 * time.Millisecond
)

var (
	errDeposed    = errors.New("/controller was deleted or taken")
	errHandedOver = errors.New("it handed over")
	errResigned   = errors.New("it resigned")
)

// term is a period in which this session holds /controller.
type term struct {
	candidate
	fence  op // Fails once there is a later epoch.
	first  *metadata.Image
	image  atomic.Pointer[metadata.Image]
	live   atomic.Pointer[map[int32]brokerZnode]
	events chan quorum.StoreEvent

	planning sync.Mutex
	planner  planner

	ctx      context.Context
	end      context.CancelCauseFunc
	wg       sync.WaitGroup
	resigned chan struct{}
}

func (c candidate) newTerm(ctx context.Context, epoch, epochVersion int32) *term {
	t := &term{
		candidate: c, fence: op{verb: check, path: epochPath, version: epochVersion},
		planner: planner{chroot: c.Chroot, controller: c.self.ID, epoch: epoch},
		events:  make(chan quorum.StoreEvent), resigned: make(chan struct{}),
	}
	t.ctx, t.end = context.WithCancelCause(ctx)
	return t
}

// run reads the metadata, gives the term to Store.Lead, and waits for its end.
// It fails only if the metadata cannot be read.
func (t *term) run() error {
	defer t.wg.Wait()
	defer t.end(errResigned)
	t.background(t.watchController)
	t.background(t.watchSession)
	if err := t.load(); err != nil {
		if t.ctx.Err() != nil {
			return nil
		}
		return err
	}
	t.background(t.watchBrokers)
	select {
	case t.terms <- t:
	case <-t.ctx.Done():
		return nil
	}
	for _, watcher := range t.adminWatchers() {
		t.wg.Go(func() { t.keepWatching(watcher) })
	}
	<-t.resigned
	if cause := context.Cause(t.ctx); !errors.Is(cause, errResigned) && !errors.Is(cause, errHandedOver) && t.Store.ctx.Err() == nil {
		t.Logger.Warn(fmt.Sprintf("Broker %d gave up the controller's role: %v.", t.self.ID, cause), event.Controller.Attr(), "broker", t.self.ID)
	}
	return nil
}

// background runs work without which the term cannot go on.
func (t *term) background(work func() error) { t.wg.Go(func() { t.end(work()) }) }

func (t *term) watchController() error {
	return watchLoop(t.ctx, t.session.watch, controllerPath, func(<-chan zk.Event) error {
		z, err := t.session.get(t.ctx, controllerPath)
		if err == nil && (!z.exists() || z.EphemeralOwner != t.session.conn.SessionID() || z.Version != 0) {
			return errDeposed
		}
		return err
	})
}

// watchSession ends the term before ZooKeeper can give /controller to another, so
// that brokers turn to that one in time.
func (t *term) watchSession() error {
	ticker := time.NewTicker(connectionPoll)
	defer ticker.Stop()
	for !t.session.timedOut() {
		select {
		case <-ticker.C:
		case <-t.handingOver.Done():
			return errHandedOver
		case <-t.ctx.Done():
			return nil
		}
	}
	return t.session.problem()
}

func (t *term) watchBrokers() error {
	return watchLoop(t.ctx, t.session.watchChildren, idsPath, func(<-chan zk.Event) error { return t.readBrokers() })
}

func (t *term) readBrokers() error {
	brokers, err := t.session.brokers(t.ctx)
	if err != nil {
		return err
	}
	live := map[int32]brokerZnode{}
	for _, b := range brokers {
		live[b.ID] = b
	}
	t.live.Store(&live)
	select {
	case t.events <- quorum.StoreEvent{}:
	default: // The controller is busy, and looks before it decides again.
	}
	return nil
}

// load sees all that earlier terms wrote, since the claim came after that, and
// through this session.
func (t *term) load() error {
	commits, err := t.session.get(t.ctx, commitsPath)
	if err != nil {
		return err
	}
	if !commits.exists() {
		return t.session.annotate(commitsPath, errors.New("it is missing: create it, empty"))
	}
	l := &loader{source: t.session, logger: t.Logger, validate: controller.CheckSettings, write: t.write}
	if own := t.Store.Image(); own.ClusterID != "" && int32(own.Position.Sequence) == commits.Version {
		l.committed = own
		l.validate = func(r metadata.Resource, settings map[string]string) error {
			return cmp.Or(controller.CheckSettings(r, settings), controller.CheckBucketSettings(own, t.Config, r, settings))
		}
	}
	image, err := l.load(t.ctx, t.cluster.id)
	if err != nil {
		return err
	}
	t.planner.present = l.present
	for _, root := range l.leftovers {
		if err := t.removeTree(root); err != nil {
			return err
		}
		delete(t.planner.present, root)
	}
	if err := t.session.restrict(t.ctx); err != nil {
		return err
	}
	if err := t.session.closeRecords(t.ctx, image); err != nil {
		return err
	}
	t.first = image.At(metadata.Position{ControllerEpoch: int64(t.planner.epoch), Sequence: int64(commits.Version)}, t.self.ID)
	t.image.Store(t.first)
	return t.readBrokers()
}

// write does a multi, unless there is a later controller.
func (t *term) write(ctx context.Context, ops ...op) error {
	err := t.session.multi(ctx, slices.Insert(ops, 0, t.fence)...)
	if failed, ok := errors.AsType[conflict](err); ok && failed.index == 0 {
		t.end(errDeposed)
	}
	return err
}

func (t *term) removeTree(root string) error {
	paths, err := t.session.tree(t.ctx, root)
	if err != nil {
		return err
	}
	var ops []op
	for _, path := range paths {
		ops = append(ops, drop(path))
	}
	for _, multi := range t.planner.pack(ops, nil, nil) {
		// The znodes may have gone by an earlier copy of this very multi.
		if err := t.write(t.ctx, multi...); err != nil && !errors.Is(err, zk.ErrNoNode) {
			return err
		}
	}
	return nil
}

// Commit implements quorum.Term. The sequence in a position is the version of
// commitsPath.
func (t *term) Commit(ctx context.Context, records []metadata.Record) (*metadata.Image, error) {
	defer context.AfterFunc(ctx, func() { t.end(errResigned) })()
	position := t.image.Load().Position
	t.planning.Lock()
	multis, image, err := t.planner.plan(t.image.Load(), records)
	t.planning.Unlock()
	if err == nil {
		err = t.session.closeRecords(t.ctx, image)
	}
	if err != nil {
		return nil, err
	}
	for _, ops := range multis {
		if err := t.commitOnce(position.Sequence, ops); err != nil {
			return nil, err
		}
		position.Sequence++
	}
	image = image.At(position, t.self.ID)
	t.image.Store(image)
	return image, nil
}

// commitOnce does a multi exactly once. If its reply is lost it is sent again, and
// then fails on the receipt that the first copy left.
func (t *term) commitOnce(sequence int64, ops []op) error {
	receipt := fmt.Appendf(nil, "%d/%d", t.planner.epoch, sequence+1)
	err := t.write(t.ctx, slices.Insert(ops, 0, op{set, commitsPath, receipt, int32(sequence)})...)
	if failed, ok := errors.AsType[conflict](err); ok && failed.index == 1 {
		if z, _ := t.session.get(t.ctx, commitsPath); bytes.Equal(z.data, receipt) && z.Version == int32(sequence+1) {
			return nil
		}
	}
	return err
}

// BrokerEpoch is the zxid that created the broker's znode.
func (t *term) BrokerEpoch(_ context.Context, r *metadata.Registration) (int64, error) {
	if b := (*t.live.Load())[r.ID]; b.exists() && b.Incarnation == r.Incarnation {
		return b.Czxid, nil
	}
	return 0, errcode.New(kerr.BrokerNotAvailable, "broker %d is not yet registered with ZooKeeper", r.ID)
}

// Holds implements quorum.Term.
func (t *term) Holds(b *metadata.Broker) bool {
	if found, ok := (*t.live.Load())[b.ID]; ok {
		return found.Incarnation == b.Incarnation
	}
	_, lasted := t.session.state()
	return lasted < registerGrace
}

// Resign implements quorum.Term.
func (t *term) Resign() {
	t.end(errResigned)
	close(t.resigned)
}

func (t *term) Image() *metadata.Image           { return t.first }
func (t *term) Events() <-chan quorum.StoreEvent { return t.events }
func (t *term) Done() <-chan struct{}            { return t.ctx.Done() }
