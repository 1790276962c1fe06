package quorum

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	maxQueuedTasks  = 1024
	maxQueuedProbes = 256
	// tickInterval is how often the controller is told that time has passed.
	tickInterval = time.Second
)

// activeController runs the controller for one term.
type activeController struct {
	server     *Server
	term       Term
	controller *controller.Controller
	feed       *feed
	sessions   *sessions

	tasks      chan task // What brokers wait for.
	requests   chan task // Operators' requests, which give way to tasks.
	wake       chan struct{}
	probeQueue chan int32
	lastTick   time.Time
	commitErr  error

	ctx context.Context // Ends with the term.
	wg  sync.WaitGroup
}

func (s *Server) newActiveController(ctx context.Context, term Term) *activeController {
	r := &activeController{
		server: s, term: term, ctx: ctx,
		feed:     &feed{image: term.Image()},
		sessions: &sessions{timeout: s.config().Quorum.SessionTimeout, byID: map[int32]*session{}},
		tasks:    make(chan task, maxQueuedTasks), requests: make(chan task, maxQueuedTasks),
		wake: make(chan struct{}, 1), probeQueue: make(chan int32, maxQueuedProbes),
	}
	r.controller = controller.New(controller.Options{Config: s.config, Background: r.background, Survey: r.survey})
	return r
}

// lead runs the controller until the term ends, and returns why it did.
func (s *Server) lead(term Term) error {
	ctx, cancel := context.WithCancel(s.ctx)
	r := s.newActiveController(ctx, term)
	defer r.wg.Wait()
	defer r.feed.close()
	defer cancel()
	defer term.Resign()
	if err := r.takeOver(); err != nil {
		return err
	}
	r.backdatePredecessor()
	s.update(func() { s.active = r })
	defer s.update(func() { s.active = nil })
	r.wg.Go(r.watch)
	for {
		if err := r.step(); err != nil {
			return err
		}
	}
}

// takeOver always commits, so that brokers learn of the new controller, and so
// that nothing is served by one that cannot write.
func (r *activeController) takeOver() error {
	b := r.newBatch()
	if _, err := b.handle(controller.TakeOver{ClusterID: r.server.config().ClusterID, Level: r.server.foundingLevel()}); err != nil {
		return err
	}
	if len(b.groups) == 0 {
		b.groups = append(b.groups, nil)
	}
	if err := r.commit(b); err != nil {
		return err
	}
	id, epoch := r.server.config().ID, r.feed.current().Position.ControllerEpoch
	r.server.logger.Info(fmt.Sprintf("Node %d is the active controller, in epoch %d.", id, epoch), event.Controller.Attr(), "broker", id)
	return nil
}

// backdatePredecessor shortens the session of the broker on the last controller's node,
// by the time for which Raft had not heard from that node.
func (r *activeController) backdatePredecessor() {
	image := r.term.Image()
	for _, m := range r.server.store.Describe().Controllers {
		if b := image.Broker(m.ID); b != nil && m.ID == image.ControllerID && !m.Heard.IsZero() {
			r.sessions.backdate(b, time.Since(m.Heard))
		}
	}
}

func (r *activeController) newBatch() *batch {
	limits, _ := r.term.(SizeLimited)
	return &batch{controller: r.controller, limits: limits, image: r.feed.current(), started: time.Now()}
}

// step waits for work, decides on all that has gathered, and commits it.
func (r *activeController) step() error {
	var first *task
	select {
	case t := <-r.tasks:
		first = &t
	case t := <-r.requests:
		first = &t
	case storeEvent := <-r.term.Events():
		first = storeEvent.task()
	case <-r.wake:
	case <-r.term.Done():
		return errDeposed
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	b := r.urgentBatch()
	b.interrupt = r.interrupt
	if first != nil {
		b.add(*first)
	}
	b.fill(r.tasks)
	b.fill(r.requests)
	return r.commit(b)
}

// urgentBatch starts a batch with the decisions that nobody asks for.
func (r *activeController) urgentBatch() *batch {
	b := r.newBatch()
	// Dead brokers are fenced first, so that no request gives them a role. These events
	// cannot be refused, since they are derived from the current image.
	for _, e := range r.sessions.pendingEvents(b.current(), r.term.Holds) {
		_, _ = b.handle(e)
	}
	if time.Since(r.lastTick) >= tickInterval {
		r.lastTick = time.Now()
		_, _ = b.handle(controller.Tick{})
	}
	b.started = time.Now()
	return b
}

// interrupt runs between two steps of an operator's request. It commits what is decided
// so far, and then all that the brokers wait for.
func (r *activeController) interrupt(b *batch) error {
	if err := r.commit(b); err != nil {
		return err
	}
	urgent := r.urgentBatch()
	urgent.fill(r.tasks)
	if err := r.commit(urgent); err != nil {
		return err
	}
	*b = *r.newBatch()
	b.interrupt = r.interrupt
	return nil
}

// commit fails for good once it has failed: the controller has decided what may not be stored.
func (r *activeController) commit(b *batch) error {
	if r.commitErr != nil {
		return r.commitErr
	}
	for _, group := range b.groups {
		image, err := r.term.Commit(r.ctx, group)
		if err != nil {
			r.commitErr = err
			return err
		}
		if term, ok := r.term.(Encoder); ok {
			r.feed.publish(term.Encoded(), image)
		} else {
			r.feed.publish(metadata.Encode(group, image.Level()), image)
		}
	}
	for _, note := range b.notes {
		r.server.logger.LogAttrs(r.ctx, note.Level, note.Message, note.Attrs...)
	}
	position := r.feed.current().Position
	for _, answer := range b.answers {
		answer(position)
	}
	return nil
}

// submit has the controller handle an event, and waits for the commit.
func (r *activeController) submit(ctx context.Context, e controller.Event) outcome {
	if fromOperator(e) {
		return r.enqueue(ctx, r.requests, handling(e))
	}
	return r.enqueue(ctx, r.tasks, handling(e))
}

func fromOperator(e controller.Event) bool {
	switch e := e.(type) {
	case controller.Admin:
		key := kmsg.Key(e.Request.Key())
		return key != kmsg.AlterPartition && key != kmsg.AllocateProducerIDs
	case controller.TakeBack:
		return true
	}
	return false
}

// enqueue has the deciding goroutine run decide, and waits for the commit.
// NOT_CONTROLLER means that nothing was done.
func (r *activeController) enqueue(ctx context.Context, queue chan<- task, decide func(*batch) (any, error)) outcome {
	result := make(chan outcome, 1)
	t := task{done: func(o outcome) { result <- o }, decide: func(b *batch) (any, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return decide(b)
	}}
	select {
	case queue <- t:
	case <-r.ctx.Done():
		return outcome{err: kerr.NotController}
	case <-ctx.Done():
		return outcome{err: ctx.Err()}
	}
	select {
	case o := <-result:
		return o
	case <-r.ctx.Done():
		return outcome{err: errcode.New(kerr.RequestTimedOut, "The controller changed during the request, which may or may not have taken effect.")}
	case <-ctx.Done():
		return outcome{err: ctx.Err()}
	}
}

func (s *Server) foundingLevel() int16 {
	if store, ok := s.store.(RaftStore); ok {
		return store.FoundingLevel()
	}
	return metadata.MaxLevel
}

// updateFeatures asks the other controllers first if the cluster level is to rise.
// That is done on the request's goroutine, so that no other decision waits for them.
func (r *activeController) updateFeatures(ctx context.Context, e controller.Admin, request *kmsg.UpdateFeaturesRequest) outcome {
	raises := slices.ContainsFunc(request.FeatureUpdates, func(u kmsg.UpdateFeaturesRequestFeatureUpdate) bool {
		return u.Feature == metadata.LevelFeature && u.MaxVersionLevel > r.feed.current().Level()
	})
	if store, ok := r.server.store.(RaftStore); ok && raises {
		if e.Members = store.AskLevels(ctx); len(e.Members) == 0 { // The store is closing.
			return outcome{err: kerr.NotController}
		}
	}
	return r.submit(ctx, e)
}
