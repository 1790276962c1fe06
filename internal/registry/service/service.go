// Package service keeps the schema registry in the _schemas topic.
//
// A broker that is asked about schemas builds its own copy of the registry, by
// fetching the topic from its leader. Before each answer it fetches what is new,
// which the leader sends only after a leadership check, so no broker answers from
// before a change that another has acknowledged. Changes are decided and appended
// by the leader alone, one at a time, each against all that came before.
//
// Until it is asked, and between requests, a Service has no goroutine or timer.
package service

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/registry"
)

const (
	// requestTimeout is how long a request waits for a leader. It outlasts a failover.
	requestTimeout = 10 * time.Second
	// cachedAfter is how long ReadCached waits before it tries the copy as it is.
	cachedAfter = time.Second
)

// Options are what a Service needs of its broker.
type Options struct {
	Config     func() *config.Node
	Image      func() *metadata.Image
	Partition  func(topicID [16]byte, index int32) (*replica.Partition, error)
	Controller func(context.Context, kmsg.Request) (kmsg.Response, error)
	Dialer     wire.Dialer
	Logger     *slog.Logger
}

// Service is one broker's part of the registry.
type Service struct {
	opts  Options
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	// copyMu guards copy, which only the fetching goroutine changes. It is not held during I/O.
	copyMu sync.RWMutex
	copy   *localCopy
	// parseMu guards it too, for the queries that can take long. A change waits for them
	// here first, since a writer that waits for copyMu would hold up every other query.
	parseMu sync.RWMutex

	mu       sync.Mutex
	next     *round // the one that has waiters and has not begun
	fetching bool
	link     *link

	writing chan struct{} // holding its slot is the right to decide and append
	parsing chan struct{} // bounds the requests that parse at once
	// validatedAt is when CheckBatch last began a fetch, in Unix nanoseconds.
	validatedAt atomic.Int64
}

// New returns a service that has read nothing yet.
func New(opts Options) *Service {
	s := &Service{opts: opts, copy: newCopy([16]byte{}), writing: make(chan struct{}, 1), parsing: make(chan struct{}, max(2, runtime.GOMAXPROCS(0)/2))}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Routes returns the requests that the topic's leader serves for other brokers.
func (s *Service) Routes() []wire.Route {
	return []wire.Route{
		wire.JSONRoute(apikey.FetchSchemas, "FetchSchemas", func(ctx context.Context, _ *wire.Conn, from position) (fetched, error) {
			return s.serveFetch(ctx, from)
		}),
		wire.JSONRoute(apikey.ChangeSchemas, "ChangeSchemas", func(ctx context.Context, _ *wire.Conn, c registry.Command) (outcome, error) {
			return s.serveChange(ctx, c)
		}),
	}
}

// Close fails the requests in progress, and waits for the fetching goroutine.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	s.unlink()
	s.mu.Unlock()
	s.tasks.Wait()
}

// Read runs a query on a state that has every change acknowledged before the call.
// The query must not keep the state.
func (s *Service) Read(ctx context.Context, query func(*registry.State) error) error {
	if err := s.retry(ctx, s.sync); err != nil {
		return err
	}
	return s.query(query)
}

// ReadAndParse is Read for a query that parses or compares schemas.
func (s *Service) ReadAndParse(ctx context.Context, query func(*registry.State) error) error {
	if err := s.retry(ctx, s.sync); err != nil {
		return err
	}
	return s.Parse(ctx, query)
}

// Parse runs such a query on the copy as it is. They take turns, so that they
// hold up no other query, and their memory has a bound.
func (s *Service) Parse(ctx context.Context, query func(*registry.State) error) error {
	select {
	case s.parsing <- struct{}{}:
		defer func() { <-s.parsing }()
		return s.longQuery(query)
	case <-ctx.Done():
		return registry.Errorf(registry.TimedOut, "The registry is busy with other schemas.")
	}
}

// ReadCached is Read for what never changes once it exists, such as the schema
// with an id. While there is no leader, a query that succeeds on the copy as it
// is counts. So consumers go on when the topic is unavailable.
func (s *Service) ReadCached(ctx context.Context, query func(*registry.State) error) error {
	brief, cancel := context.WithTimeout(ctx, cachedAfter)
	defer cancel()
	synced := s.sync(brief) == nil
	if err := s.query(query); synced || err == nil {
		return err
	}
	return s.Read(ctx, query)
}

func (s *Service) query(query func(*registry.State) error) error {
	s.copyMu.RLock()
	defer s.copyMu.RUnlock()
	return query(s.copy.state)
}

func (s *Service) longQuery(query func(*registry.State) error) error {
	s.parseMu.RLock()
	defer s.parseMu.RUnlock()
	return query(s.copy.state)
}

// lockCopy excludes every query until its result is called.
func (s *Service) lockCopy() (unlock func()) {
	s.parseMu.Lock()
	s.copyMu.Lock()
	return func() {
		s.copyMu.Unlock()
		s.parseMu.Unlock()
	}
}

// retry repeats try until it succeeds, refuses with a *registry.Error, or time is up.
func (s *Service) retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	backoff := wait.Backoff{Min: 5 * time.Millisecond, Max: 250 * time.Millisecond}
	var cause error
	for pause := time.Duration(0); ; {
		err := try(ctx)
		if _, refused := errors.AsType[*registry.Error](err); refused || err == nil {
			return err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if pause = backoff.Next(pause); s.ctx.Err() != nil || wait.Sleep(ctx, pause) != nil {
			return registry.Errorf(registry.NoLeader, "The topic %s is not available; see `tidemark status`. %v", metadata.SchemasTopic, cause)
		}
	}
}

// link holds the connections to the leader. A change can take long, so fetches have their own.
type link struct{ fetches, changes *wire.Peer }

// leader returns the link to the topic's leader, or nil if that is this broker.
func (s *Service) leader() (*link, error) {
	id, address := leaderIn(s.opts.Image())
	if id == s.opts.Config().ID {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if address == "" || s.ctx.Err() != nil {
		return nil, errcode.New(kerr.LeaderNotAvailable, "It has no leader.")
	}
	if s.link == nil || s.link.fetches.Addr() != address {
		s.unlink()
		s.link = &link{wire.NewPeer(s.opts.Dialer, address), wire.NewPeer(s.opts.Dialer, address)}
	}
	return s.link, nil
}

func leaderIn(image *metadata.Image) (id int32, address string) {
	if t := image.Topic(metadata.SchemasTopic); t != nil {
		if b := image.Broker(t.Partition(0).Leader); b != nil {
			return b.ID, b.InternalAddress()
		}
	}
	return metadata.NoBroker, ""
}

// Observe ends the calls to a leader that has been replaced, which may never answer.
func (s *Service) Observe(image *metadata.Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil {
		return
	}
	if _, address := leaderIn(image); address != s.link.fetches.Addr() {
		s.unlink()
	}
}

func (s *Service) unlink() {
	if s.link != nil {
		s.link.fetches.Close()
		s.link.changes.Close()
		s.link = nil
	}
}
