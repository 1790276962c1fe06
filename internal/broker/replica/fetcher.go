package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// A lost connection is dialled again after firstRedial, and then ever more
	// slowly, up to replica.fetch.backoff.ms.
	firstRedial = 5 * time.Millisecond
	dialTimeout = 3 * time.Second
)

// fetcher copies partitions from one leader, over one connection.
type fetcher struct {
	m      *Manager
	source source
	stop   context.CancelFunc
	wake   signal // there is something to send, and the receiver will not send it

	mu        sync.Mutex
	members   map[metadata.PartitionID]*member
	due       []*member // those that have something to ask
	withdrawn []metadata.PartitionID
	receiving bool               // a reply is being applied, and a request will follow
	hangUp    context.CancelFunc // ends the present connection
	heard     time.Time          // when the leader last sent anything; zero without a connection
}

type member struct {
	p   *Partition
	due bool
}

func (f *fetcher) add(p *Partition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[p.id] = &member{p: p}
}

// remove returns how many partitions are left.
func (f *fetcher) remove(p *Partition) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, p.id)
	f.withdrawn = append(f.withdrawn, p.id)
	f.wake.raise()
	return len(f.members)
}

// enqueue has a member's position sent with the next request.
func (f *fetcher) enqueue(p *Partition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[p.id]; !m.due {
		m.due, f.due = true, append(f.due, m)
		if !f.receiving {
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
	if f.hangUp != nil {
		f.hangUp()
	}
	f.wake.raise()
}

// run keeps a connection to the leader. News of any kind cuts a pause short.
func (f *fetcher) run(ctx context.Context) {
	pause, warned := firstRedial, false
	for {
		replies, err := f.connect(ctx)
		longest := max(f.m.view.Load().config.Replication.FetchBackoff, firstRedial)
		if replies > 1 {
			pause, warned = firstRedial, false
		}
		if pause == longest && !warned && ctx.Err() == nil {
			warned = true
			f.m.logger.Warn(fmt.Sprintf("Broker %d cannot copy from broker %d, and keeps trying: %v.", f.m.id, f.source.leader, err))
		}
		if !f.wake.wait(ctx, pause) {
			return
		}
		pause = min(2*pause, longest)
	}
}

// connect serves one connection until it fails.
func (f *fetcher) connect(ctx context.Context) (replies int, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	f.restart(hangUp)
	image := f.m.view.Load().image
	self, leader := image.Broker(f.m.id), image.Broker(f.source.leader)
	if self == nil || leader == nil {
		return 0, errors.New("one of them is not registered")
	}
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	client, err := f.m.dialer.Dial(dialing, leader.InternalAddress())
	cancel()
	if err != nil {
		return 0, err
	}

	f.setHeard(time.Now())
	defer f.setHeard(time.Time{})
	l := &link{fetcher: f, conn: client.Duplex(), brokerEpoch: self.Epoch}
	defer context.AfterFunc(ctx, l.conn.Close)()
	defer l.conn.Close()
	var sender sync.WaitGroup
	sender.Go(func() {
		for l.send(nil) == nil && f.wake.wait(ctx, 0) { //nolint:revive // The condition does the work.
		}
		hangUp()
	})
	for err = l.receive(); err == nil; err = l.receive() {
		replies++
	}
	hangUp()
	sender.Wait()
	return replies, err
}

// restart prepares for a leader that knows nothing of this follower.
func (f *fetcher) restart(hangUp context.CancelFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hangUp, f.receiving, f.withdrawn, f.due = hangUp, false, nil, f.due[:0]
	for _, m := range f.members {
		m.due, f.due = true, append(f.due, m)
	}
}
