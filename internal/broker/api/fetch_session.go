package api

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
)

// Session epochs that ask for a full fetch.
const (
	newSession = 0
	noSession  = -1
)

// fetchSession is the set of partitions that a consumer reads (KIP-227). Only those that
// have changed are due to be read, so idle ones cost a fetch nothing.
//
// A session belongs to its connection. Clients start a new one when they
// reconnect anyway, and so none has to be evicted, and none can be hijacked.
// A fetch without a session uses one with id 0, for that request alone.
type fetchSession struct {
	id, nextEpoch int32
	byID          bool // topics are named by id

	items   map[partitionRef]*fetchItem
	watched map[*replica.Partition]*fetchItem
	watcher *replica.Watcher
	due     []*fetchItem // in the order of reading
}

// fetchItem is one partition of a session.
type fetchItem struct {
	at        partitionRef
	asked     kmsg.FetchRequestTopicPartition
	partition *replica.Partition
	lastSent  partitionOffsets // in the last reply that named it
	due       bool
	hasMore   bool // the last read left records unread
}

type partitionOffsets struct{ highWatermark, lastStable, logStart int64 }

func offsetsOf(f replica.Fetched) partitionOffsets {
	return partitionOffsets{f.HighWatermark, f.LastStable, f.LogStart}
}

// openFetchSession returns the request's session, brought up to date with it.
func (c *call) openFetchSession(req *kmsg.FetchRequest) (*fetchSession, error) {
	s := c.session.fetch
	switch {
	case req.Version < 7 || req.SessionEpoch == noSession:
		if s != nil && s.id == req.SessionID {
			c.endFetchSession(c.session)
		}
		s = newFetchSession(req)
	case req.SessionEpoch == newSession:
		s = c.beginFetchSession(req)
	case s == nil || s.id != req.SessionID:
		return nil, kerr.FetchSessionIDNotFound
	case s.nextEpoch != req.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != (req.Version >= 13):
		return nil, kerr.FetchSessionTopicIDError
	}
	s.update(req)
	if s.id != 0 && !c.mayCacheSession(s, req) {
		c.endFetchSession(c.session)
		if req.SessionEpoch != newSession {
			return nil, kerr.FetchSessionIDNotFound
		}
		s.id = 0
	}
	return s, nil
}

// mayCacheSession reports whether a session may outlive the request that updated it. Its
// memory must follow the partitions that exist, not those that a client makes up.
func (c *call) mayCacheSession(s *fetchSession, req *kmsg.FetchRequest) bool {
	const unknown = 1000 // partitions just deleted, or not heard of yet
	return len(s.items) <= min(c.config.Network.MaxRequestPartitions, c.image.NumPartitions()+unknown) &&
		!slices.ContainsFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return !(topicRef{name: t.Topic, id: t.TopicID}).possible() })
}

func newFetchSession(req *kmsg.FetchRequest) *fetchSession {
	return &fetchSession{
		byID:    req.Version >= 13,
		items:   map[partitionRef]*fetchItem{},
		watched: map[*replica.Partition]*fetchItem{},
		watcher: replica.NewWatcher(),
	}
}

// beginFetchSession replaces the connection's session. At the node's limit the
// new one gets no id, which tells the client to go on with full fetches.
func (c *call) beginFetchSession(req *kmsg.FetchRequest) *fetchSession {
	c.endFetchSession(c.session)
	s := newFetchSession(req)
	if int(c.fetchSessions.Add(1)) > c.config.Network.FetchSessions {
		c.fetchSessions.Add(-1)
		return s
	}
	s.id = 1 + rand.Int32N(math.MaxInt32)
	c.session.fetch = s
	return s
}

func (s *Server) endFetchSession(of *session) {
	if of.fetch != nil {
		of.fetch.close()
		of.fetch = nil
		s.fetchSessions.Add(-1)
	}
}

func (s *fetchSession) close() { s.watcher.Close() }

// update applies what a request adds, changes and forgets.
func (s *fetchSession) update(req *kmsg.FetchRequest) {
	s.nextEpoch = s.nextEpoch%math.MaxInt32 + 1
	for _, t := range req.Topics {
		for _, asked := range t.Partitions {
			at := partitionRef{topicRef{name: t.Topic, id: t.TopicID}, asked.Partition}
			item := s.items[at]
			if item == nil {
				item = &fetchItem{at: at, lastSent: partitionOffsets{highWatermark: math.MinInt64}}
				s.items[at] = item
			}
			item.asked = asked
			item.asked.UnknownTags = kmsg.Tags{} // they point into the request's buffer
			s.markDue(item)
		}
	}
	if len(req.ForgottenTopics) == 0 {
		return
	}
	for _, t := range req.ForgottenTopics {
		for _, index := range t.Partitions {
			at := partitionRef{topicRef{name: t.Topic, id: t.TopicID}, index}
			if item := s.items[at]; item != nil {
				s.watch(item, nil)
				item.due = false
				delete(s.items, at)
			}
		}
	}
	s.due = slices.DeleteFunc(s.due, func(item *fetchItem) bool { return !item.due })
}

func (s *fetchSession) markDue(item *fetchItem) {
	if !item.due {
		item.due = true
		s.due = append(s.due, item)
	}
}

// watch has changes to p make the item due. A replica that is removed and comes
// back is another Partition, so every read says which one it found.
func (s *fetchSession) watch(item *fetchItem, p *replica.Partition) {
	if item.partition == p {
		return
	}
	if old := item.partition; old != nil {
		s.watcher.Remove(old)
		delete(s.watched, old)
	}
	if item.partition = p; p != nil {
		s.watcher.Add(p)
		s.watched[p] = item
	}
}

// takeChanges returns the items that are due, those just changed among them.
func (s *fetchSession) takeChanges() []*fetchItem {
	for _, p := range s.watcher.Drain() {
		if item := s.watched[p]; item != nil {
			s.markDue(item)
		}
	}
	return s.due
}

// recordReply records a reply. Partitions that found no room in it stay due, and those
// that were served go behind them, so that none starves. A served one is read
// again even if the client does not name it: it may have dropped the records.
func (s *fetchSession) recordReply(answers []fetchResult) {
	read := s.due
	s.due = s.due[:0]
	for _, item := range read {
		item.due = false
	}
	for _, a := range answers {
		a.item.lastSent = offsetsOf(a.Fetched)
		a.item.hasMore = a.item.hasMore && a.Span.Length == 0
	}
	for _, item := range read {
		if item.hasMore {
			s.markDue(item)
		}
	}
	for _, a := range answers {
		if a.endsWait() || a.Span.Length > 0 {
			s.markDue(a.item)
		}
	}
}
