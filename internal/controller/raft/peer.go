package raft

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	peerQueue        = 2 * maxInFlight
	maxPerCall       = 16
	nonMemberTimeout = 10 * time.Second
	// confirmEvery is how long heartbeats may go without a reply to show that
	// their connection works. Sparing the replies halves an idle quorum's work.
	confirmEvery = 2 * time.Second
	// minBytesPerSecond, in bytes per second, sets the time that a snapshot may take.
	minBytesPerSecond = 256 << 10
)

// peer is the loop's knowledge of another controller.
type peer struct {
	queue chan outbound
	stop  context.CancelFunc

	claimed         string   // The address that it gave for itself.
	repliedAs       identity // Who last replied at its address.
	refused         bool
	heard, caughtUp time.Time
	confirmed       time.Time // When the latest heartbeat that it has answered was sent.
}

type outbound struct {
	message *pb.Message // Nil for a call that says only who is calling.
	address string
}

func (l *loop) peer(id int32) *peer {
	if p := l.peers[id]; p != nil {
		return p
	}
	ctx, stop := context.WithCancel(l.ctx)
	p := &peer{queue: make(chan outbound, peerQueue), stop: stop}
	l.peers[id] = p
	c := &sender{store: l.Store, id: id, queue: p.queue}
	l.wg.Go(func() { c.run(ctx) })
	return p
}

// dropIdlePeers forgets nodes that are not members and have gone quiet.
func (l *loop) dropIdlePeers() {
	for id, p := range l.peers {
		if _, member := l.state.members[id]; !member && time.Since(p.heard) > nonMemberTimeout {
			p.stop()
			delete(l.peers, id)
		}
	}
}

// sender is the goroutine that sends to one peer. It drops what it cannot
// deliver: Raft sends again.
type sender struct {
	store *Store
	id    int32
	queue <-chan outbound

	link      *wire.Peer
	confirmed time.Time // Of the last reply; zero after a failure.
	warned    bool      // The operator knows that the peer is of another quorum.
}

func (c *sender) run(ctx context.Context) {
	defer c.disconnect()
	for {
		first, err := receive(ctx, c.store, c.queue)
		if err != nil {
			return
		}
		if c.link == nil || c.link.Addr() != first.address {
			c.disconnect()
			c.link = wire.NewPeer(c.store.dialer, first.address)
		}
		messages := []*pb.Message{first.message}
		for len(c.queue) > 0 && len(messages) < maxPerCall {
			messages = append(messages, (<-c.queue).message)
		}
		c.deliver(ctx, slices.DeleteFunc(messages, func(m *pb.Message) bool { return m == nil }))
	}
}

func (c *sender) disconnect() {
	if c.link != nil {
		c.link.Close()
	}
	c.confirmed = time.Time{}
}

func (c *sender) deliver(ctx context.Context, messages []*pb.Message) {
	wasUp, start := !c.confirmed.IsZero(), time.Now()
	who, err := c.send(ctx, messages)
	if err != nil && wasUp && time.Since(start) < c.store.config.Quorum.RequestTimeout {
		who, err = c.send(ctx, messages) // The peer may have restarted since the last message.
	}
	if err == nil && who == (identity{}) {
		return
	}
	c.store.post(func(l *loop) {
		for _, m := range messages {
			l.reportDelivery(m, err == nil && m.GetTo() == who.raftID())
		}
		if p := l.peers[c.id]; p != nil {
			if p.repliedAs, p.refused = who, wire.IsRefused(err); p.refused {
				l.reviewQuorum()
			}
		}
	})
}

// send returns who replied, if a reply was asked for.
func (c *sender) send(ctx context.Context, messages []*pb.Message) (who identity, err error) {
	defer func() {
		if err != nil {
			c.confirmed = time.Time{}
		}
	}()
	image := c.store.Image()
	e := envelope{
		clusterID: c.store.clusterID(), address: c.store.address, recoveryEpoch: image.RecoveryEpoch(),
		fast: quorum.FastFailover(c.store.config, image), messages: messages,
	}
	e.wantsReply = time.Since(c.confirmed) > confirmEvery || slices.ContainsFunc(messages, func(m *pb.Message) bool {
		return m.GetType() != pb.MsgHeartbeat && m.GetType() != pb.MsgHeartbeatResp
	})
	body, err := e.encode()
	if err != nil {
		return who, err
	}
	if !e.wantsReply {
		ctx, cancel := context.WithTimeout(ctx, c.store.config.Quorum.RequestTimeout)
		defer cancel()
		return who, c.link.Send(ctx, apikey.RaftMessages, 0, body)
	}
	reply, err := c.call(ctx, body)
	if err != nil {
		return who, err
	}
	r := kbin.Reader{Src: reply}
	clusterID := r.String()
	who = identity{Node: r.Int32(), Directory: r.Uuid()}
	if !r.Ok() || who.Node != c.id || conflict(clusterID, e.clusterID) {
		return identity{}, kerr.InconsistentClusterID // Not the node that was meant.
	}
	if len(r.Src) > 0 && c.store.applied.Load().foreign(who, r.Uuid()) {
		c.warnOfForeign()
		return identity{}, kerr.InconsistentClusterID
	}
	c.confirmed = time.Now()
	return who, nil
}
