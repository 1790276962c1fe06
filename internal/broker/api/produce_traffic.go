package api

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// weakNotes keeps a connection that writes with acks 0 or 1 from taking the
// meter's lock for every batch.
type weakNotes struct {
	topics map[string]bool // noted since
	since  time.Time
}

const (
	weakNoteInterval = time.Minute
	weakNoteTopics   = 16 // that one connection notes in an interval
)

// countWrite meters a batch that was appended.
func (c *call) countWrite(p *replica.Partition, w replica.Written, bytes int, acks int16) {
	c.Traffic.BytesIn.Add(int64(bytes))
	c.Traffic.RecordsIn.Add(w.Last - w.Base + 1)
	if acks == replica.AcksAll {
		return
	}
	notes, now := &c.session.weakNotes, time.Now()
	if now.Sub(notes.since) > weakNoteInterval {
		*notes = weakNotes{topics: map[string]bool{}, since: now}
	}
	if topic := p.Topic(); !notes.topics[topic] && len(notes.topics) < weakNoteTopics {
		notes.topics[topic] = true
		c.Traffic.NoteWeak(status.WeakWriter{ClientID: c.req.ClientID, Host: c.session.peer.Host, Topic: topic, Acks: acks}, now)
	}
}
