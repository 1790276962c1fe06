package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// A lost connection is dialled again after firstRedial, and then ever more
	// slowly, up to replica.fetch.backoff.ms.
	firstRedial = 5 * time.Millisecond
	dialTimeout = 3 * time.Second
)

// fetcherKey is what the partitions of one fetcher have in common. The directory
// is part of it so that a slow disk holds up no copying to another.
type fetcherKey struct {
	leader int32
	dir    string
	index  int // below num.replica.fetchers
}

func (r *localReplica) fetcherKey() fetcherKey {
	fetchers := max(r.m.view.Load().config.Replication.Fetchers, 1)
	// Placement repeats with the number of brokers, so partition indexes must be hashed.
	hash := (uint32(r.id.Index) + uint32(r.id.TopicID[15])) * 2654435761 >> 16
	return fetcherKey{leader: r.state.Leader, dir: r.log.Dir(), index: int(hash) % fetchers}
}

// fetchers holds a fetcher for each key that has followers. Its mutex is taken before theirs.
type fetchers struct {
	mu    sync.Mutex
	byKey map[fetcherKey]*fetcher
}

// fetcher copies partitions from one leader over one connection, as Kafka's
// ReplicaFetcherThread does.
type fetcher struct {
	m    *Manager
	key  fetcherKey
	stop context.CancelFunc
	wake signal // there is something to send, and the receiver will not send it

	mu         sync.Mutex
	followers  map[metadata.PartitionID]*follower
	due        []*follower // those with a fetch to send
	forgotten  []metadata.PartitionID
	receiving  bool               // a response is being applied, and a request will follow
	holds      int                // of ackBatchers, each of which will send what is due
	serving    *fetcherConn       // the present connection
	disconnect context.CancelFunc // ends it
	answered   bool               // the leader has responded on it
	heard      time.Time          // when the leader last sent anything; zero without a connection
}

// add gives a follower its fetcher.
func (fs *fetchers) add(r *follower) {
	key := r.fetcherKey()
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byKey[key]
	if f == nil {
		ctx, stop := context.WithCancel(r.m.tasks.ctx)
		f = &fetcher{m: r.m, key: key, stop: stop, wake: newSignal(), followers: map[metadata.PartitionID]*follower{}}
		fs.byKey[key] = f
		r.m.tasks.start(func(context.Context) { f.run(ctx) })
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	r.fetcher, f.followers[r.id] = f, r
}

func (fs *fetchers) remove(r *follower) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := r.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forgotten = append(f.forgotten, r.id)
	f.wake.raise()
	if delete(f.followers, r.id); len(f.followers) == 0 {
		f.stop()
		delete(fs.byKey, f.key)
	}
}

// clusterChanged reconnects the fetchers whose own broker or whose leader has registered
// anew, as a leader counts only fetches that carry the current broker epoch. A new
// cluster level reconnects all, as a connection keeps to one version.
func (fs *fetchers) clusterChanged(old, next *view) {
	registered := func(id int32) bool {
		before, _ := old.Active(id)
		after, _ := next.Active(id)
		return before != after
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for key, f := range fs.byKey {
		if registered(f.m.id) || registered(key.leader) || old.level2 != next.level2 {
			f.reconnect()
		}
	}
}

// enqueue has a follower's fetch sent with the next request.
func (f *fetcher) enqueue(r *follower) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !r.queued {
		r.queued, f.due = true, append(f.due, r)
		if !f.receiving && f.holds == 0 {
			f.wake.raise()
		}
	}
}

func (f *fetcher) lastHeard() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.heard
}

func (f *fetcher) setHeard(at time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard = at
}

func (f *fetcher) reconnect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.disconnect != nil {
		f.disconnect()
	}
	f.wake.raise()
}

// run keeps a connection to the leader. Anything new to send cuts a back-off short.
func (f *fetcher) run(ctx context.Context) {
	pause, warned := firstRedial, false
	for {
		responses, err := f.connect(ctx)
		backoff := wait.Backoff{Min: firstRedial, Max: max(f.m.view.Load().config.Replication.FetchBackoff, firstRedial)}
		if responses > 1 {
			pause, warned = firstRedial, false
		}
		if pause == backoff.Max && !warned && ctx.Err() == nil {
			warned = true
			f.m.logger.Warn(fmt.Sprintf("Broker %d cannot copy from broker %d, and keeps trying: %v.", f.m.id, f.key.leader, err))
		}
		if !f.wake.wait(ctx, pause) {
			return
		}
		pause = backoff.Next(pause)
	}
}

// connect serves one connection until it fails.
func (f *fetcher) connect(ctx context.Context) (responses int, err error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	f.newSession(disconnect)
	v := f.m.view.Load()
	self, leader := v.image.Broker(f.m.id), v.image.Broker(f.key.leader)
	if self == nil || leader == nil {
		return 0, errors.New("one of them is not registered")
	}
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	client, err := f.m.dialer.On(leader.InterBrokerListener).Dial(dialing, leader.InternalAddress())
	cancel()
	if err != nil {
		return 0, err
	}

	f.setHeard(time.Now())
	defer f.setHeard(time.Time{})
	c := &fetcherConn{fetcher: f, conn: client.Duplex(), brokerEpoch: self.Epoch}
	if v.level2 {
		c.version = streaming
	}
	defer context.AfterFunc(ctx, c.conn.Close)()
	defer c.conn.Close()
	return c.serve(ctx, disconnect)
}

// serve sends and receives until either fails, or ctx ends.
func (c *fetcherConn) serve(ctx context.Context, disconnect context.CancelFunc) (responses int, err error) {
	c.setServing(c)
	var sender sync.WaitGroup
	end := func() {
		c.connectionEnded(ctx.Err() == nil)
		disconnect()
	}
	sender.Go(func() {
		for c.sendDue() == nil && c.wake.wait(ctx, 0) { //nolint:revive // The condition does the work.
		}
		end()
	})
	for err = c.receive(); err == nil; err = c.receive() {
		if responses++; responses == 1 {
			c.leaderAnswered()
		}
	}
	end()
	sender.Wait()
	c.setServing(nil)
	c.sending.Lock() // For good: what is due from now on belongs to the next connection.
	return responses, err
}

func (f *fetcher) setServing(c *fetcherConn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serving = c
}

// newSession makes every partition due, as a new fetch session knows of none.
func (f *fetcher) newSession(disconnect context.CancelFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disconnect, f.receiving, f.forgotten, f.due = disconnect, false, nil, f.due[:0]
	for _, r := range f.followers {
		r.queued, f.due = true, append(f.due, r)
	}
}
