package zookeeper

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// minHandshake is the least time that one server gets to grant a session.
	minHandshake = time.Second
	// maxDisconnected allows for servers that grant a shorter session than was asked for.
	maxDisconnected = 3 * time.Second
)

var errExpired = errors.New("its ZooKeeper session has expired")

// Ensemble says how to reach ZooKeeper.
type Ensemble struct {
	config.ZooKeeper
	Network wire.Network
	// Secure, if set, gives the TLS configuration for a host.
	Secure func(host string) *tls.Config
	Logger *slog.Logger
}

// String returns the ensemble as zookeeper.connect names it.
func (e Ensemble) String() string { return strings.Join(e.Servers, ",") + e.Chroot }

// session is one ZooKeeper session, through any number of connections. The
// library would follow an expired session with a new one, unannounced to the
// requests in its queue; here it is left unable to dial instead.
type session struct {
	Ensemble
	conn  *zk.Conn
	hosts *hosts
	// restricted is set once the cluster's znodes are seen to be, which then holds
	// for those that this session makes too, whatever its own settings say.
	restricted atomic.Bool
	// recordsClosed says the same of recordsPath alone. See closeRecords.
	recordsClosed atomic.Bool

	ctx   context.Context // Ends when the session does.
	end   context.CancelCauseFunc
	calls sync.WaitGroup

	mu          sync.Mutex
	socket      net.Conn
	handshake   *time.Timer // Closes the socket.
	connected   bool
	changed     time.Time // When connected last did.
	lastLogLine string    // The library's last.
	// reconnected is closed, and replaced, whenever a server is connected.
	reconnected chan struct{}
}

func (e Ensemble) open(ctx context.Context) (s *session, err error) {
	s = &session{Ensemble: e, changed: time.Now(), lastLogLine: "no reply", reconnected: make(chan struct{})}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.hosts = &hosts{lookup: func(name string) ([]string, error) { return lookupHost(s.ctx, name) }}
	s.conn, _, err = zk.Connect(e.Servers, e.SessionTimeout, zk.WithDialer(s.dial), zk.WithHostProvider(s.hosts),
		zk.WithEventCallback(s.observe), zk.WithLogger(s), zk.WithLogInfo(false))
	if err != nil {
		s.end(err)
	}
	return s, err
}

// close ends the session, which removes its ephemeral znodes if a server hears.
func (s *session) close() {
	s.end(net.ErrClosed)
	s.conn.Close()
	s.mu.Lock()
	socket := s.socket
	s.mu.Unlock()
	if socket != nil {
		_ = socket.Close()
	}
	s.calls.Wait()
}

func (s *session) dial(_, address string, _ time.Duration) (net.Conn, error) {
	// All servers get their turn within one session timeout.
	timeout := max(s.SessionTimeout/time.Duration(max(3, s.hosts.Len())), minHandshake)
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	socket, err := s.Network.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handshake != nil {
		s.handshake.Stop()
	}
	// The library would wait for a frozen server for several session timeouts.
	s.socket, s.handshake = socket, time.AfterFunc(timeout, func() { _ = socket.Close() })
	if s.Secure != nil {
		return tls.Client(socket, s.Secure(s.hosts.name())), nil
	}
	return socket, nil
}

// observe runs on the library's goroutines.
func (s *session) observe(e zk.Event) {
	if e.Type != zk.EventSession {
		return
	}
	if e.State == zk.StateExpired {
		s.end(errExpired)
	}
	connected := e.State == zk.StateHasSession
	s.mu.Lock()
	changed := connected != s.connected
	if changed {
		s.connected, s.changed = connected, time.Now()
		s.handshake.Stop()
	}
	if changed && connected {
		close(s.reconnected)
		s.reconnected = make(chan struct{})
	}
	s.mu.Unlock()
	switch {
	case !changed || s.ctx.Err() != nil:
	case connected:
		s.Logger.Info(fmt.Sprintf("Connected to ZooKeeper at %s.", e.Server))
	default:
		s.Logger.Warn(fmt.Sprintf("The connection to ZooKeeper at %s is lost.", e.Server), event.Controller.Attr())
	}
}

// Printf implements zk.Logger.
func (s *session) Printf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastLogLine = fmt.Sprintf(format, args...)
}

// state says whether a server is connected, and for how long that has been so.
func (s *session) state() (connected bool, lasted time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected, time.Since(s.changed)
}

// timedOut reports whether the session must be taken for lost. Only a server can
// say that it has expired, so one that is cut off goes by its own clock. The
// library has waited up to two thirds of the timeout before this starts.
func (s *session) timedOut() bool {
	connected, lasted := s.state()
	return !connected && lasted > min(s.SessionTimeout/4, maxDisconnected)
}

// problem says why no server is connected, or is nil.
func (s *session) problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connected {
		return nil
	}
	return fmt.Errorf("ZooKeeper at %s does not answer (%s)", s.Ensemble, s.lastLogLine)
}

// authenticate waits for a server, and logs in if there is a digest.
func (s *session) authenticate(ctx context.Context) error {
	_, err := call(ctx, s, func() (string, error) {
		if s.Digest != "" {
			return "", s.conn.AddAuth("digest", []byte(s.Digest))
		}
		return s.conn.Sync("/")
	})
	return err
}

// authenticateWithin is authenticate, bounded by the connection timeout.
func (s *session) authenticateWithin(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, s.ConnectionTimeout)
	defer cancel()
	err := s.authenticate(bounded)
	if problem := s.problem(); err != nil && ctx.Err() == nil && problem != nil {
		return fmt.Errorf("%w; gave up after %v: check that it is running, its address, and whether it needs TLS", problem, s.ConnectionTimeout)
	}
	return err
}

// withSession runs a tool's work in a session of its own.
func (e Ensemble) withSession(ctx context.Context, work func(*session) error) error {
	s, err := e.open(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.authenticateWithin(s.ctx); err != nil {
		return err
	}
	// Requests are sent until they are answered, so a lost ensemble must end them.
	s.calls.Go(func() {
		for s.ctx.Err() == nil {
			if connected, lasted := s.state(); !connected && lasted > s.ConnectionTimeout {
				s.end(s.problem())
			}
			_ = wait.Sleep(s.ctx, connectionPoll)
		}
	})
	return work(s)
}
