package zookeeper

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// enlisted is a broker's ephemeral znode.
type enlisted struct {
	znode
	// Registration is as much of one as the znode tells. It has no endpoint if
	// the znode is missing or holds nonsense.
	metadata.Registration
	directories []string
}

func (s *session) broker(ctx context.Context, id int32) (enlisted, error) {
	z, err := s.get(ctx, idPath(id))
	e := enlisted{znode: z, Registration: metadata.Registration{ID: id}}
	d, invalid := decode[brokerDocument](z.data)
	if err != nil || invalid != nil {
		return e, err
	}
	e.Incarnation, _ = metadata.ParseID(d.Process.Incarnation)
	e.InterBrokerListener, e.directories = d.Process.Listener, d.Process.Directories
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
func (s *session) brokers(ctx context.Context) ([]enlisted, error) {
	names, err := s.children(ctx, idsPath)
	if err != nil {
		return nil, err
	}
	all, err := inParallel(ctx, len(names), func(ctx context.Context, i int) (enlisted, error) {
		if id, ok := number(names[i]); ok {
			return s.broker(ctx, id)
		}
		return enlisted{}, nil
	})
	return slices.DeleteFunc(all, func(e enlisted) bool { return !e.exists() || e.EphemeralOwner == 0 }), err
}

// enlist returns once this session owns the broker's znode.
func (s *Store) enlist(ctx context.Context, session *session) error {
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
		free, err := s.abandoned(ctx, found, own)
		switch {
		case err != nil:
			return err
		case free:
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
		quorum.Sleep(ctx, retryDelay)
	}
}

// abandoned reports whether this process may replace what is in its broker's
// znode. After kill -9 that outlives its maker by a whole session.
func (s *Store) abandoned(ctx context.Context, found enlisted, own brokerDocument) (bool, error) {
	if !found.exists() || found.EphemeralOwner == 0 || found.InternalAddress() == "" || found.Incarnation == s.self.Incarnation {
		return true, nil
	}
	lives, sure := quorum.Lives(ctx, s.Dialer, found.Registration)
	if lives {
		return false, refuse("broker %d is already running at %s: give this node another broker.id, or stop that one", s.self.ID, found.InternalAddress())
	}
	// This process has locked its directories, so their last user is gone.
	inherited := slices.ContainsFunc(found.directories, func(id string) bool { return slices.Contains(own.Process.Directories, id) })
	return sure || inherited, nil
}
