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
	// maxTableSize bounds each of the two generations of a connectionTable.
	maxTableSize = 100_000
)

// ErrOldConnection refuses a request that may have been delayed. A repeat of it passes.
var ErrOldConnection = errcode.New(kerr.CoordinatorLoadInProgress,
	"The producer has used another connection since this one was opened, so the request may be a delayed one. Send it again.")

// Connection identifies the connection that a request came on.
type Connection struct {
	Peer   string // its address and port
	Opened time.Time
}

// connectionFence tells a producer's delayed requests from its present ones, under the
// older protocol, where the two are the same to the byte.
//
// A producer that gives up on a request closes the connection and repeats the request
// on another. So once a request has succeeded, any connection that was open then may
// hold a copy of it. The next request on such a connection is refused with an error
// that clients retry. Nobody repeats a delayed request, so a second one shows that the
// producer is still there, and merely has several connections.
type connectionFence struct {
	last    Connection // where a request last succeeded, if that is known
	since   time.Time
	refused []Connection
}

func (c *connectionFence) admit(from Connection) error {
	if from == c.last || !from.Opened.Before(c.since) || slices.Contains(c.refused, from) {
		return nil
	}
	if len(c.refused) == maxRefused {
		c.refused = slices.Delete(c.refused, 0, 1)
	}
	c.refused = append(c.refused, from)
	return ErrOldConnection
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
		m.entries[id].connections = connectionFence{last: from, since: m.now}
	}
	return err
}

// connectionTable holds connections on a broker that need not be the producers'
// coordinator. When recent is full it replaces older.
type connectionTable struct {
	mu            sync.Mutex
	recent, older map[connectionKey]connectionFence
}

// connectionKey is a producer with its transactional id, or with a partition.
type connectionKey struct {
	producer Producer
	name     uint64 // hashed, since it may be long
	index    int32
}

// update changes a key's connections, and keeps them unless they stay zero.
func (t *connectionTable) update(key connectionKey, change func(*connectionFence) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, isRecent := t.recent[key]
	if !isRecent {
		c = t.older[key]
	}
	err := change(&c)
	if c.since.IsZero() {
		return err
	}
	if !isRecent && (t.recent == nil || len(t.recent) == maxTableSize) {
		t.recent, t.older = map[connectionKey]connectionFence{}, t.recent
	}
	t.recent[key] = c
	return err
}

func (s *Service) connectionKey(p Producer, name string, index int32) connectionKey {
	return connectionKey{p, maphash.String(s.seed, name), index}
}

// AdmitOffsets refuses a TxnOffsetCommit of the older protocol that a later one may have
// overtaken. It would put an earlier transaction's offsets in the present one.
func (s *Service) AdmitOffsets(id string, p Producer, from Connection) error {
	// The key has the transactional id, as only that has been authorized.
	return s.committers.update(s.connectionKey(p, id, 0), func(c *connectionFence) error {
		err := c.admit(from)
		if err == nil {
			*c = connectionFence{last: from, since: time.Now()}
		}
		return err
	})
}

// noteAbort is told of an abort that leaves the producer its epoch. The producer may
// have given up on a write, which any connection that is open now can still deliver.
func (s *Service) noteAbort(p Producer, in Partition) {
	_ = s.aborted.update(s.connectionKey(p, in.Topic, in.Index), func(c *connectionFence) error {
		*c = connectionFence{since: time.Now()}
		return nil
	})
}

// admitFirstWrite refuses a transaction's first write to a partition if it may be left
// over from an aborted one.
func (s *Service) admitFirstWrite(p Producer, to Partition, from Connection) error {
	return s.aborted.update(s.connectionKey(p, to.Topic, to.Index), func(c *connectionFence) error { return c.admit(from) })
}
