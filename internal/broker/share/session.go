package share

import (
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The session epochs that have a meaning of their own.
const (
	OpenEpoch  = 0
	CloseEpoch = -1
)

// spareItems is how many partitions a session may list beyond those that the broker has.
const spareItems = 1000

type sessionKey struct{ group, member string }

// Session is one member's dealings with this broker. The member's records are
// released when it closes, or when the connection that opened it does.
type Session struct {
	sessionKey
	due dueList

	conn *Connection // guarded by Service.mu

	mu      vfs.Mutex
	epoch   int32 // of the next request
	opened  int   // how often; a request from before the last time acquires no more
	closed  bool
	items   map[Key]*item
	byLog   map[*replica.Partition]*item
	watcher *replica.Watcher
}

// item is a partition that a session fetches from, or holds records of.
type item struct {
	Key
	fetching  bool
	partition *partition // nil after an error, until the next attempt
	due       *dueList
	listed    bool // in due, whose lock guards it
}

// dueList queues the items that may have something to deliver. One that has had its
// turn goes to the back, so a busy partition cannot starve the others.
type dueList struct {
	mu    sync.Mutex
	items []*item
	ready chan struct{}
}

func (d *dueList) add(it *item) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !it.listed {
		it.listed, d.items = true, append(d.items, it)
	}
	d.signal()
}

func (d *dueList) signal() {
	select {
	case d.ready <- struct{}{}:
	default:
	}
}

// begin returns how many items are due, and takes back the signal for them.
func (d *dueList) begin() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.ready:
	default:
	}
	return len(d.items)
}

func (d *dueList) pop() *item {
	d.mu.Lock()
	defer d.mu.Unlock()
	it := d.items[0]
	d.items[0], d.items, it.listed = nil, d.items[1:], false
	return it
}

// prune keeps removed items from piling up under requests that fetch nothing, and so pop none.
func (d *dueList) prune(current map[Key]*item) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.items) > 2*len(current) {
		d.items = slices.DeleteFunc(d.items, func(it *item) bool { return current[it.Key] != it })
	}
}

// Connection lists the sessions that one connection has opened. The zero value is ready for use.
type Connection struct {
	sessions map[*Session]struct{} // guarded by Service.mu
}

// Disconnect closes a connection's sessions.
func (s *Service) Disconnect(c *Connection) {
	s.mu.Lock()
	sessions := c.sessions
	c.sessions = nil
	for session := range sessions {
		s.unlistLocked(session)
	}
	s.mu.Unlock()
	for session := range sessions {
		session.mu.Lock()
		s.closeSession(session)
		session.mu.Unlock()
	}
}

// lockSession finds or opens a request's session, checks its epoch, and returns it locked.
func (s *Service) lockSession(req *Request) (*Session, error) {
	session, err := s.findSession(req)
	if err != nil {
		return nil, err
	}
	session.mu.Lock()
	switch {
	case session.closed:
		err = kerr.ShareSessionNotFound
	case req.Epoch == OpenEpoch:
		// The member has lost track of its session, but not always of its records.
		for _, it := range session.items {
			it.fetching = false
		}
		session.opened++
		session.epoch = 1
	case req.Epoch == session.epoch:
		session.epoch = session.epoch%math.MaxInt32 + 1
	case req.Epoch != CloseEpoch:
		err = kerr.InvalidShareSessionEpoch
	}
	if err != nil {
		session.mu.Unlock()
		return nil, err
	}
	return session, nil
}

func (s *Service) findSession(req *Request) (*Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := sessionKey{req.Group, req.Member}
	session := s.sessions[key]
	switch limit := s.opts.Config().Groups.ShareMaxSessions; {
	case req.Epoch != OpenEpoch && session == nil:
		return nil, kerr.ShareSessionNotFound
	case req.Epoch != OpenEpoch:
		return session, nil
	case session != nil:
		delete(session.conn.sessions, session)
	case len(s.sessions) >= limit:
		return nil, errcode.New(kerr.ShareSessionLimitReached, "This broker has %d share sessions, which is its group.share.max.share.sessions.", limit)
	default:
		session = &Session{sessionKey: key, items: map[Key]*item{}, byLog: map[*replica.Partition]*item{}, watcher: replica.NewWatcher()}
		session.due.ready = make(chan struct{}, 1)
		s.sessions[key] = session
	}
	if session.conn = req.Connection; session.conn.sessions == nil {
		session.conn.sessions = map[*Session]struct{}{}
	}
	session.conn.sessions[session] = struct{}{}
	return session, nil
}

func (s *Service) unlistLocked(session *Session) {
	if s.sessions[session.sessionKey] == session {
		delete(s.sessions, session.sessionKey)
		delete(session.conn.sessions, session)
	}
}

// closeSession releases the member's records. The session must be locked.
func (s *Service) closeSession(session *Session) {
	for _, it := range session.items {
		s.removeItem(session, it)
	}
	session.closed = true
	session.due.signal()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlistLocked(session)
}

// addItems gives the session an item for each partition of a request, and forgets those that it lists for that.
func (s *Service) addItems(session *Session, req *Request) error {
	limit := s.image().NumReplicas(s.opts.Config().ID) + spareItems
	for _, p := range req.Partitions {
		it := session.items[p.Key]
		if it == nil {
			if len(session.items) >= limit {
				return errcode.New(kerr.InvalidRequest, "The share session lists over %d partitions more than this broker has.", spareItems)
			}
			it = &item{Key: p.Key, due: &session.due}
			session.items[p.Key] = it
		}
		if req.Fetch && !it.fetching {
			it.fetching = true
			session.due.add(it)
		}
	}
	for _, key := range req.Forgotten {
		if it := session.items[key]; it != nil {
			it.fetching = false
		}
	}
	return nil
}

// connect attaches an item to its share partition, if it is not yet and the client may read that.
func (s *Service) connect(session *Session, it *item, allow func(Key) error) (err error) {
	if err := allow(it.Key); err != nil || it.partition != nil {
		return err
	}
	if it.partition, err = s.attach(session.group, it.Key); err != nil {
		return err
	}
	session.byLog[it.partition.log] = it
	session.watcher.Add(it.partition.log)
	return nil
}

func (s *Service) disconnect(session *Session, it *item) {
	if p := it.partition; p != nil {
		it.partition = nil
		delete(session.byLog, p.log)
		session.watcher.Remove(p.log)
		s.detach(p, it, session.member)
	}
}

func (s *Service) removeItem(session *Session, it *item) {
	s.disconnect(session, it)
	it.fetching = false
	delete(session.items, it.Key)
}

// removeIfUnused removes a partition that the member neither fetches from nor holds records of.
func (s *Service) removeIfUnused(session *Session, it *item) {
	if it != nil && !it.fetching && (it.partition == nil || !it.partition.holds(session.member)) {
		s.removeItem(session, it)
	}
}
