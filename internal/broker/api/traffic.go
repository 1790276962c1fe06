package api

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// notedWriters keeps a connection that writes with acks 0 or 1 from taking the
// lock of monitor.Traffic for every batch.
type notedWriters struct {
	topics map[string]bool // noted since
	since  time.Time
}

const (
	writerNoteInterval = time.Minute
	writerNoteTopics   = 16 // that one connection notes in an interval
)

// countWrite meters a batch that was appended.
func (c *call) countWrite(p *replica.Partition, w replica.Written, bytes int, acks int16) {
	c.Traffic.BytesIn.Add(int64(bytes))
	c.Traffic.RecordsIn.Add(w.Last - w.Base + 1)
	p.CountWrite(int64(bytes), w.Last-w.Base+1)
	c.session.counted.Count(status.Traffic{BytesIn: int64(bytes), RecordsIn: w.Last - w.Base + 1})
	if acks == replica.AcksAll {
		return
	}
	notes, now := &c.session.notedWriters, time.Now()
	if now.Sub(notes.since) > writerNoteInterval {
		*notes = notedWriters{topics: map[string]bool{}, since: now}
	}
	if topic := p.Topic(); !notes.topics[topic] && len(notes.topics) < writerNoteTopics {
		notes.topics[topic] = true
		c.Traffic.NoteWeakWriter(status.WeakWriter{ClientID: c.req.ClientID, Host: c.session.peer.Host, Topic: topic, Acks: acks}, now)
	}
}

// countReads meters the records and errors of a Fetch reply.
func (c *call) countReads(answers []fetchResult) {
	var sum status.Traffic
	for i := range answers {
		if a := &answers[i]; a.Span.Length > 0 {
			records := a.Next - a.item.asked.FetchOffset
			sum.BytesOut, sum.RecordsOut = sum.BytesOut+a.Span.Length, sum.RecordsOut+records
			a.from.CountRead(a.Span.Length, records)
		} else if a.err != nil {
			c.Errors.Add(c.req.Key, errcode.Of(a.err))
		}
	}
	if sum.BytesOut > 0 {
		c.Traffic.BytesOut.Add(sum.BytesOut)
		c.session.counted.Count(sum)
	}
}
