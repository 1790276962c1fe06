package api

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// fetchWriter encodes a Fetch reply. kmsg would copy the records into its
// buffer; this leaves them in their files, for sendfile.
type fetchWriter struct {
	*wire.Response
	version int16
	hints   leaderHints
}

// sendFetched answers a Fetch, and takes over the answers' spans.
func (c *call) sendFetched(sessionID int32, answers []fetchResult) {
	w := fetchWriter{Response: wire.NewResponse(), version: c.req.Version, hints: leaderHints{call: c}}
	throttleAt := len(w.Buf)
	c.countReads(answers)
	w.reply(sessionID, answers)
	c.charge(auth.FetchedBytes, float64(w.Len()))
	binary.BigEndian.PutUint32(w.Buf[throttleAt:], uint32(c.throttleMillis()))
	c.req.Send(w.Response)
}

func (w *fetchWriter) reply(sessionID int32, answers []fetchResult) {
	w.int32(0) // throttle time, known once the size is
	if w.version >= 7 {
		w.Buf = kbin.AppendInt16(w.Buf, 0)
		w.int32(sessionID)
	}
	topics := 0
	for rest := answers; len(rest) > 0; rest = rest[sameTopic(rest):] {
		topics++
	}
	w.length(topics)
	for len(answers) > 0 {
		n := sameTopic(answers)
		w.topic(answers[:n])
		answers = answers[n:]
	}
	w.brokers()
}

// sameTopic counts the answers at the start that are of one topic.
func sameTopic(answers []fetchResult) int {
	n := 1
	for n < len(answers) && answers[n].item.at.topic == answers[0].item.at.topic {
		n++
	}
	return n
}

func (w *fetchWriter) topic(answers []fetchResult) {
	switch ref := answers[0].item.at.topic; {
	case w.version >= 13:
		w.Buf = kbin.AppendUuid(w.Buf, ref.id)
	case w.flexible():
		w.Buf = kbin.AppendCompactString(w.Buf, ref.name)
	default:
		w.Buf = kbin.AppendString(w.Buf, ref.name)
	}
	w.length(len(answers))
	for i := range answers {
		w.partition(&answers[i])
	}
	w.tags(0)
}

func (w *fetchWriter) partition(a *fetchResult) {
	code := errcode.Of(a.err)
	w.int32(a.item.at.index)
	w.Buf = kbin.AppendInt16(w.Buf, code)
	w.int64(a.HighWatermark)
	w.int64(a.LastStable)
	if w.version >= 5 {
		w.int64(a.LogStart)
	}
	w.length(len(a.Aborted))
	for _, txn := range a.Aborted {
		w.int64(txn.ProducerID)
		w.int64(txn.First)
		w.tags(0)
	}
	if w.version >= 11 {
		w.int32(a.PreferredReplica)
	}
	w.length(int(a.Span.Length)) // never null: librdkafka rejects that
	w.Span(a.Span)
	w.partitionTags(a, code)
}

// partitionTags writes the diverging epoch or the current leader. The first
// comes only without an error and the second only with one.
func (w *fetchWriter) partitionTags(a *fetchResult, code int16) {
	leader, epoch := int32(-1), int32(-1)
	if w.version >= 16 {
		leader, epoch = w.hints.leaderOf(a.item.at, code)
	}
	switch {
	case a.Diverging != nil && w.flexible():
		w.onlyTag(0, 4+8+1)
		w.int32(a.Diverging.Epoch)
		w.int64(a.Diverging.End)
	case leader >= 0:
		w.onlyTag(1, 4+4+1)
		w.int32(leader)
		w.int32(epoch)
	}
	w.tags(0) // the tagged struct's own, or else the partition's
}

// brokers ends the reply with the addresses of the leaders that it names.
func (w *fetchWriter) brokers() {
	if len(w.hints.brokers) == 0 {
		w.tags(0)
		return
	}
	field := kbin.AppendCompactArrayLen(nil, len(w.hints.brokers))
	for _, b := range w.hints.brokers {
		field = kbin.AppendInt32(field, b.NodeID)
		field = kbin.AppendCompactString(field, b.Host)
		field = kbin.AppendInt32(field, b.Port)
		field = kbin.AppendCompactNullableString(field, b.Rack)
		field = append(field, 0)
	}
	w.onlyTag(0, len(field))
	w.Buf = append(w.Buf, field...)
}

func (w *fetchWriter) flexible() bool { return w.version >= 12 }
func (w *fetchWriter) int32(v int32)  { w.Buf = kbin.AppendInt32(w.Buf, v) }
func (w *fetchWriter) int64(v int64)  { w.Buf = kbin.AppendInt64(w.Buf, v) }

// length writes the length of an array or of a run of bytes.
func (w *fetchWriter) length(n int) {
	if w.flexible() {
		w.Buf = kbin.AppendCompactArrayLen(w.Buf, n)
	} else {
		w.Buf = kbin.AppendArrayLen(w.Buf, n)
	}
}

func (w *fetchWriter) tags(count byte) {
	if w.flexible() {
		w.Buf = append(w.Buf, count)
	}
}

// onlyTag starts a section of tagged fields that has one field.
func (w *fetchWriter) onlyTag(tag byte, size int) {
	w.tags(1)
	w.Buf = kbin.AppendUvarint(append(w.Buf, tag), uint32(size))
}
