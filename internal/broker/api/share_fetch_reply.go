package api

import (
	"cmp"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// shareFetchWriter encodes a ShareFetch reply. Like a Fetch reply, it leaves the records in their files.
type shareFetchWriter struct{ fetchWriter }

// sendShareFetched answers a ShareFetch, and takes over the results' spans.
func (c *call) sendShareFetched(group string, results []*share.Result) {
	const flexible = 12 // Every version is encoded as Fetch is from that one on.
	w := shareFetchWriter{fetchWriter{Response: wire.NewResponse(), version: flexible, hints: leaderHints{call: c}}}
	throttleAt := len(w.Buf)
	w.int32(0) // throttle time, known once the size is
	w.error(nil)
	w.int32(c.lockMillis(group))
	topics := 0
	for rest := results; len(rest) > 0; rest = rest[sameShareTopic(rest):] {
		topics++
	}
	w.length(topics)
	for len(results) > 0 {
		n := sameShareTopic(results)
		w.Buf = kbin.AppendUuid(w.Buf, results[0].Topic)
		w.length(n)
		for _, r := range results[:n] {
			c.countShared(r)
			w.result(r)
		}
		w.tags(0)
		results = results[n:]
	}
	w.endpoints()
	w.tags(0)
	c.charge(auth.FetchedBytes, float64(w.Len()))
	binary.BigEndian.PutUint32(w.Buf[throttleAt:], uint32(c.throttleMillis()))
	c.req.Send(w.Response)
}

func sameShareTopic(results []*share.Result) int {
	n := 1
	for n < len(results) && results[n].Topic == results[0].Topic {
		n++
	}
	return n
}

// countShared meters the records and errors of one partition of a ShareFetch reply.
func (c *call) countShared(r *share.Result) {
	if bytes, records := r.Size(); bytes > 0 {
		c.Traffic.BytesOut.Add(bytes)
		c.session.counted.Count(status.Traffic{BytesOut: bytes, RecordsOut: records})
	} else if r.Err != nil {
		c.Errors.Add(c.req.Key, errcode.Of(r.Err))
	}
	if r.AckErr != nil {
		c.Errors.Add(c.req.Key, errcode.Of(r.AckErr))
	}
}

func (w *shareFetchWriter) result(r *share.Result) {
	w.int32(r.Partition)
	w.error(r.Err)
	w.error(r.AckErr)
	leader, epoch := w.hints.leaderOf(shareRef(r.Key), errcode.Of(cmp.Or(r.Err, r.AckErr)))
	w.int32(leader)
	w.int32(epoch)
	w.tags(0)
	bytes, _ := r.Size()
	w.length(int(bytes))
	for _, span := range r.Spans {
		w.Span(span)
	}
	w.length(len(r.Acquired))
	for _, a := range r.Acquired {
		w.int64(a.First)
		w.int64(a.Last)
		w.Buf = kbin.AppendInt16(w.Buf, a.Deliveries)
		w.tags(0)
	}
	w.tags(0)
}

func (w *shareFetchWriter) error(err error) {
	code, message := errcode.Fields(err)
	w.Buf = kbin.AppendCompactNullableString(kbin.AppendInt16(w.Buf, code), message)
}

func (w *shareFetchWriter) endpoints() {
	w.length(len(w.hints.brokers))
	for _, b := range w.hints.brokers {
		w.int32(b.NodeID)
		w.Buf = kbin.AppendCompactString(w.Buf, b.Host)
		w.int32(b.Port)
		w.Buf = kbin.AppendCompactNullableString(w.Buf, b.Rack)
		w.tags(0)
	}
}
