package dev

import "sync"

// tally counts the demo's records. One counts as read only once it is acknowledged too:
// a consumer can get a record whose acknowledgement a frozen leader still holds.
type tally struct {
	mu     sync.Mutex
	counts counts
	sent   int64
	// open has the records that are not yet both acknowledged and read.
	open map[int64]progress
}

type counts struct{ acknowledged, read, readAgain, failed int64 }

type progress struct{ acknowledged, read bool }

// send returns the number of a new record.
func (t *tally) send() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[int64]progress{}
	}
	t.sent++
	t.open[t.sent] = progress{}
	return t.sent
}

func (t *tally) answered(record int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.counts.failed++
		return
	}
	t.counts.acknowledged++
	if p, ok := t.open[record]; ok {
		t.advance(record, progress{acknowledged: true, read: p.read})
	}
}

func (t *tally) consumed(record int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p, ok := t.open[record]; ok && !p.read {
		t.advance(record, progress{acknowledged: p.acknowledged, read: true})
	} else {
		t.counts.readAgain++
	}
}

func (t *tally) advance(record int64, p progress) {
	if t.open[record] = p; p.acknowledged && p.read {
		delete(t.open, record)
		t.counts.read++
	}
}

// forget drops the records of a topic that was deleted.
func (t *tally) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.open)
}

func (t *tally) snapshot() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}
