package raft

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// envelope carries Raft's messages, in the primitives of Kafka's protocol:
//
//	request: flags:int8 cluster:string address:string [recoveryEpoch:int64] message:bytes...
//	reply:   cluster:string node:int32 directory:uuid [foundingID:uuid, if it holds a log]
//
// The reply says who is at the address, which is how a leader learns that a
// member has come back with an empty disk.
type envelope struct {
	wantsReply bool
	fast       bool // The sender offers fast failover, which needs level 2.
	clusterID  string
	address    string // The sender's, for a node that knows no members yet.
	// recoveryEpoch is that of the sender's metadata. It is 0, and left out, below level 2.
	recoveryEpoch int64
	messages      []*pb.Message
}

// An envelope's flags.
const (
	flagWantsReply = 1 << iota
	flagRecovered
	flagPiece // Stands alone. See pieces.go.
	flagFast
)

func (e envelope) encode() ([]byte, error) {
	b := kbin.AppendString(kbin.AppendString([]byte{0}, e.clusterID), e.address)
	if e.wantsReply {
		b[0] |= flagWantsReply
	}
	if e.fast {
		b[0] |= flagFast
	}
	if e.recoveryEpoch != 0 {
		b[0] |= flagRecovered
		b = kbin.AppendInt64(b, e.recoveryEpoch)
	}
	for _, m := range e.messages {
		data, err := proto.Marshal(m)
		if err != nil {
			return nil, err
		}
		b = kbin.AppendBytes(b, data)
	}
	return b, nil
}

func decodeEnvelope(body []byte) (envelope, error) {
	r := kbin.Reader{Src: body}
	flags := r.Int8()
	e := envelope{wantsReply: flags&flagWantsReply != 0, fast: flags&flagFast != 0, clusterID: r.String(), address: r.String()}
	if flags&flagRecovered != 0 {
		e.recoveryEpoch = r.Int64()
	}
	for r.Ok() && len(r.Src) > 0 {
		m := new(pb.Message)
		if err := proto.Unmarshal(r.Bytes(), m); err != nil {
			return e, err
		}
		if !isNetworkMessage(m.GetType()) || m.GetTerm() == 0 {
			return e, fmt.Errorf("a controller does not send %v", m.GetType())
		}
		e.messages = append(e.messages, m)
	}
	return e, r.Complete()
}

func isNetworkMessage(kind pb.MessageType) bool {
	switch kind {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgSnap, pb.MsgTimeoutNow,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp:
		return true
	default:
		return false
	}
}

// Routes returns the requests that controllers make of each other.
func (s *Store) Routes() []wire.Route {
	return []wire.Route{
		{Key: apikey.RaftMessages, Name: "RaftMessages", Handler: s.serveMessages},
		wire.JSONRoute(apikey.GreetController, "GreetController", func(ctx context.Context, _ *wire.Conn, _ struct{}) (nodeInfo, error) {
			return s.nodeInfo(ctx)
		}),
		wire.JSONRoute(apikey.JoinQuorum, "JoinQuorum", func(ctx context.Context, _ *wire.Conn, m member) (joinReply, error) {
			return s.serveJoin(ctx, m)
		}),
	}
}

// watched marks a connection on which a controller has been heard.
type watched struct{}

func (s *Store) serveMessages(r *wire.Request) {
	body, whole, err := assemble(r)
	if err == nil && !whole {
		r.ReplyBytes(nil)
		return
	}
	var e envelope
	if err == nil {
		e, err = decodeEnvelope(body)
	}
	if err != nil {
		r.Drop(err)
		return
	}
	own := s.clusterID()
	if s.called("a controller", e.clusterID) {
		s.calledByMember.Store(true)
	}
	if e.messages = s.dropPreRecovery(e); len(e.messages) > 0 {
		s.deliver(r.Conn, e, own)
	}
	if e.wantsReply {
		reply := kbin.AppendUuid(kbin.AppendInt32(kbin.AppendString(nil, own), s.id.Node), s.id.Directory)
		if applied := s.applied.Load(); applied.index > 0 {
			reply = kbin.AppendUuid(reply, applied.foundingID)
		}
		r.ReplyBytes(reply)
	} else {
		r.NoReply()
	}
}

func (s *Store) deliver(conn *wire.Conn, e envelope, own string) {
	first := conn.Value(watched{}) == nil
	conn.SetValue(watched{}, true)
	if conflict(e.clusterID, own) {
		if first {
			s.logger.Error(fmt.Sprintf("This controller belongs to cluster %s, and ignores one of cluster %q. Correct the voters or the directories of one of them.", own, e.clusterID),
				event.Controller.Attr(), "address", e.address)
		}
		return
	}
	s.post(func(l *loop) {
		for _, m := range e.messages {
			l.receive(m, e.address, e.fast)
		}
	})
	if first {
		from := e.messages[0].GetFrom()
		conn.Exempt()
		conn.OnClose(func() { s.post(func(l *loop) { l.leaderLost(from) }) })
	}
}

func (l *loop) receive(m *pb.Message, address string, fast bool) {
	switch {
	case m.GetTo() != l.id.raftID() || nodeOf(m.GetFrom()) == l.id.Node:
		return // Meant for this node's earlier log.
	case l.stalled() && !l.leading():
		return // Each would add to the writes that are waiting.
	case m.GetType() == pb.MsgTimeoutNow && !l.eligible(), l.yields(m):
		return
	case m.GetType() == pb.MsgAppResp && m.GetReject() && m.GetRejectHint() < l.matched(m.GetFrom()):
		return // Raft would send the same again without pause. A heartbeat will stop that node.
	case m.GetType() == pb.MsgHeartbeat && m.GetCommit() > l.disk.lastIndex():
		l.stop(errRolledBack)
		return
	}
	p := l.peer(nodeOf(m.GetFrom()))
	p.heard, p.refused, p.claimed = time.Now(), false, address
	if m.GetType() == pb.MsgHeartbeatResp {
		l.noteHeartbeatAnswer(m, p)
	}
	if l.node.Step(m) != nil {
		return // A reply from a node that is no member.
	}
	l.noteMessage(m, fast)
	if (m.GetType() == pb.MsgAppResp || m.GetType() == pb.MsgHeartbeatResp) && l.matched(m.GetFrom()) >= l.state.index {
		p.caughtUp = p.heard
	}
}

// errRolledBack stops a node whose log is older than it once was, as after a
// restore from a backup. It cannot be trusted to vote.
var errRolledBack = errors.New("the metadata log has lost entries that this controller had acknowledged; " +
	"it has been set aside, so start the node again and it will copy the metadata from the others")

func (l *loop) send(m *pb.Message) {
	l.noteVote(m)
	l.noteSending(m)
	id := nodeOf(m.GetTo())
	select {
	case l.peer(id).queue <- outbound{m, l.addressOf(id)}:
	default:
		l.reportDelivery(m, false)
	}
}

// reportDelivery tells Raft what it needs to know of a message's fate.
func (l *loop) reportDelivery(m *pb.Message, delivered bool) {
	switch {
	case m.GetType() == pb.MsgSnap && delivered:
		l.node.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
	case m.GetType() == pb.MsgSnap:
		l.node.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
	case !delivered:
		l.node.ReportUnreachable(m.GetTo())
	}
}

// call makes one request on a connection of its own.
func (s *Store) call(ctx context.Context, address string, key int16, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Quorum.RequestTimeout)
	defer cancel()
	client, err := s.dialer.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	return wire.CallJSON(ctx, client, key, request, reply)
}
