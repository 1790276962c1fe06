package share

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
)

// Request is a ShareFetch or a ShareAcknowledge.
type Request struct {
	Group, Member string
	Epoch         int32
	Connection    *Connection
	Partitions    []PartitionRequest
	// Allow returns why the client may not read a partition, or nil.
	Allow func(Key) error

	// Fetch adds Partitions to those that the session fetches from, and takes Forgotten out.
	Fetch     bool
	Forgotten []Key
	Budget    Budget
	MaxWait   time.Duration
	// OnWait is called before the request waits, and returns a context that ends if the client goes.
	OnWait func() context.Context
}

// PartitionRequest is a partition of a request, with its acknowledgements or what is wrong with them.
type PartitionRequest struct {
	Key
	Acks    []inflight.Ack
	Invalid error
}

// Result is one partition's part of the reply. The caller releases its spans.
type Result struct {
	Key
	Delivery
	Err, AckErr error

	ackedIn, acquiredIn *partition
}

// exchange is one request being served.
type exchange struct {
	*Service
	req     *Request
	session *Session
	opened  int

	results []*Result
	byKey   map[Key]*Result
	unsaved []*partition // those with changes that are not queued yet
	rounds  []*round
}

// Serve acknowledges, then acquires, and returns once one write has confirmed both.
// The results are sorted. An error is about the whole request.
func (s *Service) Serve(req *Request) ([]*Result, error) {
	session, err := s.lockSession(req)
	if err != nil {
		return nil, err
	}
	x := &exchange{Service: s, req: req, session: session, opened: session.opened, byKey: map[Key]*Result{}}
	if err := s.addItems(session, req); err != nil {
		s.closeSession(session)
		session.mu.Unlock()
		return nil, err
	}
	x.acknowledge()
	if req.Epoch != CloseEpoch && req.Budget.Records > 0 {
		x.fetch()
	}
	x.queueUnsaved()
	session.mu.Unlock()
	x.confirm()
	x.tidy()
	slices.SortFunc(x.results, func(a, b *Result) int { return a.compare(b.Key) })
	return x.results, nil
}

func (x *exchange) result(key Key) *Result {
	r := x.byKey[key]
	if r == nil {
		r = &Result{Key: key}
		x.byKey[key], x.results = r, append(x.results, r)
	}
	return r
}

func (x *exchange) acknowledge() {
	for _, asked := range x.req.Partitions {
		if len(asked.Acks) == 0 {
			if x.req.Epoch == OpenEpoch || !x.req.Fetch {
				x.result(asked.Key)
			}
			continue
		}
		r, it := x.result(asked.Key), x.session.items[asked.Key]
		err := x.connect(x.session, it, x.req.Allow)
		if err == nil {
			err = asked.Invalid
		}
		if err == nil {
			err = it.partition.acknowledge(x.req.Member, asked.Acks)
		}
		if err == nil {
			r.ackedIn, x.unsaved = it.partition, append(x.unsaved, it.partition)
		} else {
			r.AckErr = err
		}
	}
}

// fetch acquires records, and waits for some if there are none. The session is unlocked while it waits.
func (x *exchange) fetch() {
	session := x.session
	var timeout <-chan time.Time
	for mayWait := x.req.MaxWait > 0; !x.acquireDue() && mayWait; {
		x.queueUnsaved()
		if timeout == nil {
			timeout = time.After(x.req.MaxWait)
		}
		gone, expired := x.req.OnWait().Done(), false
		session.mu.Unlock()
		select {
		case <-session.due.ready:
		case <-session.watcher.Ready():
		case <-timeout:
			mayWait = false
		case <-gone:
			expired = true
		}
		session.mu.Lock()
		if expired || session.closed || session.opened != x.opened {
			session.due.signal() // It may have taken the signal for the request that replaces it.
			return
		}
	}
}

// acquireDue gives each due item a turn, while the budget lasts. It reports whether there is something to tell.
func (x *exchange) acquireDue() (answer bool) {
	session, budget := x.session, &x.req.Budget
	for _, log := range session.watcher.Drain() {
		session.due.add(session.byLog[log])
	}
	for n := session.due.begin(); n > 0 && budget.Records > 0 && (budget.Bytes > 0 || !budget.started); n-- {
		if it := session.due.pop(); it.fetching && x.acquire(it) {
			answer = true
		}
	}
	return answer
}

func (x *exchange) acquire(it *item) (answer bool) {
	var d Delivery
	again, changed, err := false, false, x.connect(x.session, it, x.req.Allow)
	if err == nil {
		d, again, changed, err = it.partition.acquire(it, x.req.Member, x.req.Budget)
	}
	if changed || len(d.Acquired) > 0 {
		x.unsaved = append(x.unsaved, it.partition)
	}
	if again || err != nil {
		x.session.due.add(it)
	}
	switch {
	case err != nil:
		x.result(it.Key).Err = err
		if it.partition != nil && it.partition.err() != nil {
			x.disconnect(x.session, it)
		}
	case len(d.Acquired) > 0:
		r, budget := x.result(it.Key), &x.req.Budget
		r.Delivery, r.acquiredIn = d, it.partition
		bytes, records := d.Size()
		budget.Bytes, budget.Records, budget.started = max(0, budget.Bytes-int(bytes)), budget.Records-int(records), true
	default:
		return false
	}
	return true
}

func (x *exchange) queueUnsaved() {
	if len(x.unsaved) > 0 {
		x.rounds, x.unsaved = append(x.rounds, x.queue(x.unsaved...)...), x.unsaved[:0]
	}
}

// confirm waits for the writes, and takes out of the results whatever they have not confirmed.
func (x *exchange) confirm() {
	if len(x.rounds) == 0 && !slices.ContainsFunc(x.results, func(r *Result) bool { return r.ackedIn != nil || r.acquiredIn != nil }) {
		return
	}
	late := x.await(x.req.OnWait(), x.rounds)
	for _, r := range x.results {
		if p := r.ackedIn; p != nil {
			r.AckErr = cmp.Or(r.AckErr, p.err(), late) // A request may list a partition twice.
		}
		p := r.acquiredIn
		if p == nil {
			continue
		}
		if r.Err = p.err(); r.Err == nil && late == nil {
			bytes, records := r.Size()
			p.log.CountRead(bytes, records)
			continue
		}
		_ = p.use(func(w *inflight.Window) { // A dropped partition has no locks.
			w.Unacquire(x.req.Member, r.Acquired)
			p.wakeIdle()
		})
		r.release()
	}
}

// tidy closes the session if that was asked, or else removes what it no longer needs. It comes
// last, as a partition that loses its last user is dropped, and then confirms nothing.
func (x *exchange) tidy() {
	session := x.session
	session.mu.Lock()
	defer session.mu.Unlock()
	switch {
	case session.closed || session.opened != x.opened:
	case x.req.Epoch == CloseEpoch:
		x.closeSession(session)
	case x.req.Epoch == OpenEpoch:
		for _, it := range session.items {
			x.removeIfUnused(session, it)
		}
	default:
		for _, p := range x.req.Partitions {
			x.removeIfUnused(session, session.items[p.Key])
		}
		for _, key := range x.req.Forgotten {
			x.removeIfUnused(session, session.items[key])
		}
	}
	session.due.prune(session.items)
}
