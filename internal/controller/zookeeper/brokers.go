package zookeeper

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller/migration"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// brokerZnode is a broker's ephemeral znode.
type brokerZnode struct {
	znode
	// Registration is as much of one as the znode tells. It has no endpoint if
	// the znode is missing or invalid.
	metadata.Registration
	directories []string
	report      *migration.Report
}

func (s *session) broker(ctx context.Context, id int32) (brokerZnode, error) {
	z, err := s.get(ctx, idPath(id))
	e := brokerZnode{znode: z, Registration: metadata.Registration{ID: id}}
	d, invalid := decode[brokerDocument](z.data)
	if err != nil || invalid != nil {
		return e, err
	}
	e.Incarnation, _ = metadata.ParseID(d.Process.Incarnation)
	e.InterBrokerListener, e.directories, e.report = d.Process.Listener, d.Process.Directories, d.Process.Migration
	for _, text := range d.Endpoints {
		listener, address, _ := strings.Cut(text, "://")
		host, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err == nil {
			e.Endpoints = append(e.Endpoints, metadata.Endpoint{Listener: listener, Protocol: d.Protocols[listener], Host: host, Port: int32(n)})
		}
	}
	return e, nil
}

// brokers returns the brokers that have a session.
func (s *session) brokers(ctx context.Context) ([]brokerZnode, error) {
	names, err := s.children(ctx, idsPath)
	if err != nil {
		return nil, err
	}
	all, err := inParallel(ctx, len(names), func(ctx context.Context, i int) (brokerZnode, error) {
		if id, ok := number(names[i]); ok {
			return s.broker(ctx, id)
		}
		return brokerZnode{}, nil
	})
	return slices.DeleteFunc(all, func(e brokerZnode) bool { return !e.exists() || e.EphemeralOwner == 0 }), err
}

// register returns once this session owns the broker's znode.
func (s *Store) register(ctx context.Context, session *session) error {
	own, warned := describeBroker(s.self), false
	for {
		found, err := session.broker(ctx, s.self.ID)
		if err != nil {
			return err
		}
		ours := found.exists() && found.EphemeralOwner == session.conn.SessionID()
		if ours && found.Incarnation == s.self.Incarnation {
			return nil
		}
		ops := []op{{verb: createEphemeral, path: idPath(s.self.ID), data: encode(own)}}
		if found.exists() {
			ops = slices.Insert(ops, 0, op{verb: remove, path: idPath(s.self.ID), version: found.Version})
		}
		claimable, err := s.mayReplace(ctx, found, own)
		switch {
		case err != nil:
			return err
		case claimable:
			if err := session.multi(ctx, ops...); err == nil {
				continue
			} else if !isConflict(err) {
				return err
			}
		case !warned:
			warned = true
			s.Logger.Warn(fmt.Sprintf("Broker %d is registered by a process at %s that does not answer. This node waits for that one's ZooKeeper session to end.",
				s.self.ID, found.InternalAddress()), event.Broker.Attr(), "broker", s.self.ID)
		}
		_ = wait.Sleep(ctx, retryDelay)
	}
}

// mayReplace reports whether this process may replace what is in its broker's
// znode. After kill -9 that outlives its maker by a whole session.
func (s *Store) mayReplace(ctx context.Context, found brokerZnode, own brokerDocument) (bool, error) {
	if !found.exists() || found.EphemeralOwner == 0 || found.InternalAddress() == "" || found.Incarnation == s.self.Incarnation {
		return true, nil
	}
	alive, sure := quorum.ProbeBroker(ctx, s.Dialer, found.Registration)
	if alive {
		return false, fatalf("broker %d is already running at %s: give this node another broker.id, or stop that one", s.self.ID, found.InternalAddress())
	}
	// This process has locked its directories, so their last user is gone.
	inherited := slices.ContainsFunc(found.directories, func(id string) bool { return slices.Contains(own.Process.Directories, id) })
	return sure || inherited, nil
}

// Endpoints returns the listeners of the brokers that are registered, which may
// be Apache Kafka's.
func (e Ensemble) Endpoints(ctx context.Context) (endpoints []metadata.Endpoint, err error) {
	err = e.withSession(ctx, func(s *session) error {
		brokers, err := s.brokers(s.ctx)
		for _, b := range brokers {
			endpoints = append(endpoints, b.Endpoints...)
		}
		return err
	})
	return endpoints, err
}
