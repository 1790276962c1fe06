package txn

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	// maxRefused bounds the connections of one producer that are remembered as refused.
	maxRefused = 64
	// maxCommitters bounds each of the two generations of offsetCommitters.
	maxCommitters = 100_000
)

var errOldConnection = errcode.New(kerr.CoordinatorLoadInProgress,
	"The producer has used another connection since this one was opened, so the request may be a delayed one. Send it again.")

// Connection identifies the connection that a request came on.
type Connection struct {
	Peer   string // its address and port
	Opened time.Time
}

// connections tells a producer's delayed requests from its present ones, under the
// older protocol, where the two are the same to the byte.
//
// A producer that gives up on a request closes the connection and repeats the request
// on another. So once a request has succeeded, any connection that was open then may
// hold a copy of it. The next request on such a connection is refused with an error
// that clients retry. Nobody repeats a delayed request, so a second one shows that the
// producer is still there, and merely has several connections.
type connections struct {
	last    Connection // where a request last succeeded, if that is known
	since   time.Time
	refused []Connection
}

func (c *connections) admit(from Connection) error {
	if from == c.last || !from.Opened.Before(c.since) || slices.Contains(c.refused, from) {
		return nil
	}
	if len(c.refused) == maxRefused {
		c.refused = slices.Delete(c.refused, 0, 1)
	}
	c.refused = append(c.refused, from)
	return errOldConnection
}

// admit refuses a request that may be left over from an earlier transaction.
func (m *machine) admit(id string, p Producer, from Connection) error {
	if e := m.entries[id]; e != nil && e.producer == p {
		return e.connections.admit(from)
	}
	return nil
}

// endFrom is end for a request that came on that connection.
func (m *machine) endFrom(from Connection, id string, p Producer, commit bool) error {
	err := m.admit(id, p, from)
	if err == nil {
		err = m.end(id, p, commit)
	}
	if err == nil {
		m.entries[id].connections = connections{last: from, since: m.now}
	}
	return err
}

// offsetCommitters holds the connections of the producers that have lately committed
// offsets at this broker. When recent is full it replaces older.
type offsetCommitters struct {
	mu            sync.Mutex
	recent, older map[committer]connections
	seed          maphash.Seed
}

// committer has the transactional id too, as only that has been authorized.
type committer struct {
	id       uint64 // hashed, since it may be long
	producer Producer
}

func (o *offsetCommitters) admit(id string, producer Producer, from Connection, now time.Time) error {
	p := committer{maphash.String(o.seed, id), producer}
	o.mu.Lock()
	defer o.mu.Unlock()
	c, ok := o.recent[p]
	if !ok {
		c = o.older[p]
		if o.recent == nil || len(o.recent) == maxCommitters {
			o.recent, o.older = map[committer]connections{}, o.recent
		}
	}
	err := c.admit(from)
	if err == nil {
		c = connections{last: from, since: now}
	}
	o.recent[p] = c
	return err
}

// AdmitOffsets refuses a TxnOffsetCommit of the older protocol that a later one may have
// overtaken. It would put an earlier transaction's offsets in the present one.
func (s *Service) AdmitOffsets(id string, p Producer, from Connection) error {
	return s.committers.admit(id, p, from, time.Now())
}
