package group

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The records of a share group. Their values are encoded as in records_consumer.go.
//
//	kind  rest of the key  value
//	10    group, member    rack?, client id, host, [topic]
//	11    group            int32 epoch, int64 hash of the topics
//	12    group            int32 epoch of the targets {int64 time in ms}
//	13    group, member    its target: [uuid topic, [int32 partition]]
//	14    group, member    int32 epoch, int32 previous epoch, int8 phase (always 0), its assignment
//
// Kafka's kind 15, the partitions that have share state, is not needed: creating
// state that exists changes nothing.
const (
	keyShareMember      int16 = 10
	keyShareGroup       int16 = 11
	keyShareTargetEpoch int16 = 12
	keyShareTarget      int16 = 13
	keyShareCurrent     int16 = 14
)

func (s *shareGroup) storeMetadata(mem *shareMember) {
	b := kbin.AppendCompactNullableString(newValue(), mem.rack)
	b = kbin.AppendCompactString(kbin.AppendCompactString(b, mem.clientID), mem.host)
	s.m.write(memberKey(keyShareMember, s.id, mem.id), endStruct(appendArray(b, mem.topics, kbin.AppendCompactString), nil))
}

func (s *shareGroup) storeTarget(mem *shareMember) {
	s.m.write(memberKey(keyShareTarget, s.id, mem.id), encodeTarget(mem.target))
}

func (s *shareGroup) storeCurrent(mem *shareMember) {
	b := kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(newValue(), mem.epoch), mem.previousEpoch), 0)
	s.m.write(memberKey(keyShareCurrent, s.id, mem.id), endStruct(appendAssignment(b, mem.assigned, false), nil))
}

func (s *shareGroup) storeEpoch() {
	s.m.write(groupKey(keyShareGroup, s.id), endStruct(kbin.AppendInt64(kbin.AppendInt32(newValue(), s.epoch), s.hash), nil))
	s.m.write(groupKey(keyShareTargetEpoch, s.id), encodeEpoch(s.epoch, s.since.UnixMilli()))
}

func (s *shareGroup) eraseMember(mem *shareMember) {
	s.members.erase(s.group, mem.id, keyShareCurrent, keyShareTarget, keyShareMember)
}

func (s *shareGroup) erase() {
	for mem := range s.members.sorted() {
		s.eraseMember(mem)
	}
	s.m.write(groupKey(keyShareTargetEpoch, s.id), nil)
	s.m.write(groupKey(keyShareGroup, s.id), nil)
}

// applyShare applies a record of one of the kinds above.
func (g *group) applyShare(kind int16, key *kbin.Reader, value []byte) error {
	s, ok := g.kind.(*shareGroup)
	if !ok {
		if value == nil {
			return nil
		}
		s = newShareGroup(g)
		g.kind = s
	}
	r := &kbin.Reader{Src: value}
	if version := r.Int16(); version > consumerVersion {
		return unknownFormat("share group version", version)
	}
	switch kind {
	case keyShareGroup:
		s.epoch, s.hash = r.Int32(), r.Int64() // A tombstone reads as zeros.
	case keyShareTargetEpoch:
		r.Int32()
		s.since = time.UnixMilli(readTags(r).Int64())
	default:
		s.applyMember(kind, key.String(), r, value == nil)
	}
	if value == nil {
		return key.Complete()
	}
	return cmp.Or(key.Complete(), r.Complete())
}

func (s *shareGroup) applyMember(kind int16, id string, r *kbin.Reader, tombstone bool) {
	mem := s.members.byID[id]
	s.members.remove(id)
	if tombstone { // A member's records are only ever deleted together.
		return
	}
	if mem == nil {
		mem = &shareMember{identity: identity{id: id}}
	}
	switch kind {
	case keyShareMember:
		mem.shareMetadata = shareMetadata{
			rack: r.CompactNullableString(), clientID: r.CompactString(), host: r.CompactString(), topics: readArray(r, r.CompactString),
		}
	case keyShareTarget:
		mem.target = readAssignment(r)
	default:
		mem.epoch, mem.previousEpoch, _, mem.assigned = r.Int32(), r.Int32(), r.Int8(), readAssignment(r)
	}
	s.members.put(mem)
}
