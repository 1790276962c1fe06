package group

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The values of a consumer group's records, after their version. They are in
// Kafka's flexible encoding: strings and arrays are compact, and every struct
// ends in tagged fields, of which only number 0, shown as {…}, is in use.
//
//	epoch         int32 epoch {int64 hash of the topics}
//	target epoch  int32 epoch {int64 time in ms}
//	metadata      instance?, rack?, client id, host, [topic], pattern?, int32 rebalance timeout,
//	              assignor? {1, int32 session timeout, [protocol, bytes metadata]}
//	target        [uuid topic, [int32 partition]]
//	current       int32 epoch, int32 previous epoch, int8 phase, then assigned and revoking,
//	              each [uuid topic, [int32 partition] {[int32 epoch of assignment]}]
//	pattern       [topic], int64 version (unused), int64 time in ms

func newValue() []byte { return kbin.AppendInt16(nil, consumerVersion) }

// endStruct appends the tagged fields: number 0, or none if it is nil.
func endStruct(b, tag0 []byte) []byte {
	if tag0 == nil {
		return append(b, 0)
	}
	return append(kbin.AppendUvarint(append(b, 1, 0), uint32(len(tag0))), tag0...)
}

// readTags reads a struct's tagged fields, and returns a reader of number 0.
// If that is absent, the reader yields zeros.
func readTags(r *kbin.Reader) *kbin.Reader {
	tag0 := &kbin.Reader{}
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if tag, field := r.Uvarint(), r.Span(int(r.Uvarint())); tag == 0 {
			tag0.Src = field
		}
	}
	return tag0
}

func appendArray[T any](b []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	b = kbin.AppendCompactArrayLen(b, len(items))
	for _, item := range items {
		b = appendItem(b, item)
	}
	return b
}

func readArray[T any](r *kbin.Reader, readItem func() T) (items []T) {
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		items = append(items, readItem())
	}
	return items
}

func encodeEpoch(epoch int32, tagged int64) []byte {
	return endStruct(kbin.AppendInt32(newValue(), epoch), kbin.AppendInt64(nil, tagged))
}

func encodeMetadata(mem *consumerMember) []byte {
	b := kbin.AppendCompactNullableString(newValue(), mem.instance)
	b = kbin.AppendCompactNullableString(b, mem.rack)
	b = kbin.AppendCompactString(b, mem.clientID)
	b = kbin.AppendCompactString(b, mem.host)
	b = appendArray(b, mem.topics, kbin.AppendCompactString)
	b = kbin.AppendCompactString(b, mem.pattern)
	b = kbin.AppendInt32(b, int32(mem.rebalanceTimeout.Milliseconds()))
	b = kbin.AppendCompactNullableString(b, mem.assignor)
	if !mem.usesClassicProtocol() {
		return endStruct(b, nil)
	}
	classic := kbin.AppendInt32([]byte{1}, int32(mem.session.Milliseconds()))
	classic = appendArray(classic, mem.protocols, func(b []byte, p protocol) []byte {
		return endStruct(kbin.AppendCompactBytes(kbin.AppendCompactString(b, p.name), p.metadata), nil)
	})
	return endStruct(b, endStruct(classic, nil))
}

func (mem *consumerMember) readMetadata(r *kbin.Reader) {
	mem.instance = r.CompactNullableString()
	mem.memberMetadata = memberMetadata{
		rack: r.CompactNullableString(), clientID: r.CompactString(), host: r.CompactString(),
		topics: readArray(r, r.CompactString), pattern: deref(r.CompactNullableString()),
		rebalanceTimeout: millis(r.Int32()), assignor: r.CompactNullableString(),
	}
	if classic := readTags(r); classic.Uvarint() == 1 {
		mem.session = millis(classic.Int32())
		mem.protocols = readArray(classic, func() protocol {
			defer readTags(classic)
			return protocol{classic.CompactString(), bytes.Clone(classic.CompactBytes())}
		})
	}
}

func appendAssignment(b []byte, a assignment, withEpochs bool) []byte {
	return appendArray(b, a.byTopic(), func(b []byte, t topicPartitions) []byte {
		b = appendArray(kbin.AppendUuid(b, t.topic), t.indexes, kbin.AppendInt32)
		if !withEpochs {
			return endStruct(b, nil)
		}
		return endStruct(b, appendArray(nil, t.indexes, func(b []byte, index int32) []byte {
			return kbin.AppendInt32(b, a[partition{t.topic, index}])
		}))
	})
}

func readAssignment(r *kbin.Reader) assignment {
	a := assignment{}
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		topic, indexes, epochs := r.Uuid(), readArray(r, r.Int32), readTags(r)
		epochs.CompactArrayLen()
		for _, index := range indexes {
			a[partition{topic, index}] = epochs.Int32()
		}
	}
	return a
}

func encodeTarget(a assignment) []byte {
	return endStruct(appendAssignment(newValue(), a, false), nil)
}

func encodeCurrent(p *currentAssignment) []byte {
	b := kbin.AppendInt32(kbin.AppendInt32(newValue(), p.epoch), p.previousEpoch)
	b = appendAssignment(kbin.AppendInt8(b, int8(p.state)), p.assigned, true)
	return endStruct(appendAssignment(b, p.revoking, true), nil)
}

func encodePattern(p *pattern, now time.Time) []byte {
	b := appendArray(newValue(), p.topics, kbin.AppendCompactString)
	return endStruct(kbin.AppendInt64(kbin.AppendInt64(b, 0), now.UnixMilli()), nil)
}

// apply takes in one record. A member's records are only ever deleted together.
func (c *consumerGroup) apply(kind int16, key *kbin.Reader, value []byte) error {
	var name string
	if kind != keyConsumerGroup && kind != keyTargetEpoch {
		name = key.String()
	}
	if err := key.Complete(); err != nil {
		return err
	}
	if value == nil {
		switch kind {
		case keyConsumerGroup:
			c.epoch = 0
		case keyPattern:
			delete(c.patterns, name)
		case keyMember:
			c.members.remove(name)
		}
		return nil
	}
	r := &kbin.Reader{Src: value}
	if version := r.Int16(); version != consumerVersion {
		return unknownFormat("consumer group version", version)
	}
	c.read(kind, name, r)
	return r.Complete()
}

func (c *consumerGroup) read(kind int16, name string, r *kbin.Reader) {
	member := func() *consumerMember {
		if c.members.byID[name] == nil {
			c.members.put(&consumerMember{identity: identity{id: name}})
		}
		return c.members.byID[name]
	}
	switch kind {
	case keyConsumerGroup:
		c.epoch, c.hash = r.Int32(), readTags(r).Int64()
	case keyTargetEpoch:
		r.Int32() // always the group's epoch
		c.since = time.UnixMilli(readTags(r).Int64())
	case keyPattern:
		c.patterns[name] = &pattern{topics: readArray(r, r.CompactString)}
	case keyMember:
		mem := member()
		c.members.remove(name)
		mem.readMetadata(r)
		c.members.put(mem)
	case keyTarget:
		member().target = readAssignment(r)
	case keyCurrent:
		member().currentAssignment = currentAssignment{
			epoch: r.Int32(), previousEpoch: r.Int32(), state: memberState(r.Int8()),
			assigned: readAssignment(r), revoking: readAssignment(r),
		}
	}
}
