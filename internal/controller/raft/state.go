package raft

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// What Raft replicates. Integers are big-endian; records are metadata.Encode's.
//
//	entry:         version:u8 controller:i32 records
//	snapshot:      version:u8 length:u32 snapshotHead:JSON[length] records
//	member change: raftpb.ConfChangeV2, whose context is a JSON member if it adds one
const (
	payloadVersion = 1
	payloadPrefix  = 5
)

// member is a voter or a learner.
type member struct {
	identity
	Address string `json:"address"`
}

// state is what the log amounts to at one index. It is immutable.
type state struct {
	index, term uint64
	conf        *pb.ConfState
	members     map[int32]member
	image       *metadata.Image
	// foundingLevel is the highest cluster level that all first voters knew, or 0
	// if the snapshot passed through a release that knows only level 1.
	foundingLevel int16
	// foundingID is random, and tells apart two quorums with one cluster id.
	foundingID [16]byte
}

type snapshotHead struct {
	Members       map[int32]member  `json:"members"`
	Position      metadata.Position `json:"position"`
	FoundingLevel int16             `json:"foundingLevel,omitempty"`
	FoundingID    [16]byte          `json:"foundingId,omitzero"`
}

func emptyState() *state {
	return &state{conf: &pb.ConfState{}, image: metadata.Empty()}
}

func (s *state) votes(m member) bool { return slices.Contains(s.conf.GetVoters(), m.raftID()) }

func (s *state) sortedMembers() []member {
	var members []member
	for _, id := range slices.Sorted(maps.Keys(s.members)) {
		members = append(members, s.members[id])
	}
	return members
}

// snapshot encodes the state. That of the empty state is nil.
func (s *state) snapshot() *pb.Snapshot {
	if s.index == 0 {
		return nil
	}
	head, _ := json.Marshal(snapshotHead{ // Plain values cannot fail.
		Members: s.members, Position: s.image.Position, FoundingLevel: s.foundingLevel, FoundingID: s.foundingID,
	})
	return &pb.Snapshot{
		Data:     payload(uint32(len(head)), head, s.image.EncodeSnapshot()),
		Metadata: s.snapshotMetadata(),
	}
}

func (s *state) snapshotMetadata() *pb.SnapshotMetadata {
	return &pb.SnapshotMetadata{Index: new(s.index), Term: new(s.term), ConfState: proto.CloneOf(s.conf)}
}

func restore(snapshot *pb.Snapshot) (*state, error) {
	length, rest, err := parsePayload(snapshot.GetData())
	if err != nil {
		return nil, err
	}
	if int64(length) > int64(len(rest)) {
		return nil, errors.New("a snapshot is cut short")
	}
	var head snapshotHead
	if err := json.Unmarshal(rest[:length], &head); err != nil {
		return nil, err
	}
	records, err := metadata.Decode(rest[length:])
	if err != nil {
		return nil, err
	}
	image, _ := metadata.Empty().Apply(records)
	at := snapshot.GetMetadata()
	return &state{
		index: at.GetIndex(), term: at.GetTerm(), conf: at.GetConfState(),
		members: head.Members, image: image.At(head.Position, metadata.NoBroker), foundingLevel: head.FoundingLevel, foundingID: head.FoundingID,
	}, nil
}

// after returns the state that an ordinary entry leads to. Raft itself adds
// entries without data.
func (s *state) after(e *pb.Entry) (*state, error) {
	next := *s
	next.index, next.term = e.GetIndex(), e.GetTerm()
	if len(e.GetData()) == 0 {
		return &next, nil
	}
	controller, rest, err := parsePayload(e.GetData())
	if err != nil {
		return nil, err
	}
	records, err := metadata.Decode(rest)
	if err != nil {
		return nil, err
	}
	image, _ := s.image.Apply(records)
	next.image = image.At(metadata.Position{ControllerEpoch: int64(next.term), Sequence: int64(next.index)}, int32(controller))
	return &next, nil
}

// afterChange returns the state that a change of members, which gave conf, leads to.
func (s *state) afterChange(e *pb.Entry, change *pb.ConfChangeV2, conf *pb.ConfState) (*state, error) {
	next := *s
	next.index, next.term, next.conf = e.GetIndex(), e.GetTerm(), conf
	next.members = maps.Clone(s.members)
	if len(change.GetContext()) > 0 {
		var added member
		if err := json.Unmarshal(change.GetContext(), &added); err != nil {
			return nil, err
		}
		next.members[added.Node] = added
	}
	maps.DeleteFunc(next.members, func(_ int32, m member) bool {
		return !next.votes(m) && !slices.Contains(conf.GetLearners(), m.raftID())
	})
	return &next, nil
}

func payload(number uint32, parts ...[]byte) []byte {
	prefix := binary.BigEndian.AppendUint32([]byte{payloadVersion}, number)
	return slices.Concat(append([][]byte{prefix}, parts...)...)
}

func parsePayload(data []byte) (number uint32, rest []byte, err error) {
	if len(data) < payloadPrefix {
		return 0, nil, errors.New("a metadata entry is cut short")
	}
	if data[0] != payloadVersion {
		return 0, nil, fmt.Errorf("metadata has version %d and this release reads version %d: run a newer release", data[0], payloadVersion)
	}
	return binary.BigEndian.Uint32(data[1:]), data[payloadPrefix:], nil
}
