package checker

import "slices"

// Queue names a share group's view of a partition, which it consumes from offset 0.
type Queue struct {
	Group string
	Partition
	Isolation Isolation
}

// Moment orders what clients do. It is not a time.
type Moment int64

// Delivery is one record in the hands of one member of a share group.
type Delivery struct {
	queue       Queue
	entry       Entry
	member      string
	from, until Moment
}

type queuedOffset struct {
	Queue
	offset int64
}

// fate is what has become of one record of a queue.
type fate struct {
	accepted Moment // when an acceptance was first answered, or 0
	// done is set once an acceptance has been sent, or the record's dead letter read.
	done bool
	held []*Delivery // those whose locks are known to have lasted
}

func (h *History) fateOf(q Queue, offset int64) *fate {
	key := queuedOffset{q, offset}
	if h.fates[key] == nil {
		put(&h.fates, key, new(fate))
	}
	return h.fates[key]
}

// Now returns a moment after all that have been returned so far.
func (h *History) Now() Moment { return Moment(h.moments.Add(1)) }

// Deliver notes that a member has been given a record, by a fetch that it sent after the moment asked.
func (h *History) Deliver(q Queue, member string, asked Moment, e Entry) *Delivery {
	h.Read(q.Partition, q.Isolation, e.Offset, []Entry{e})
	h.mu.Lock()
	defer h.mu.Unlock()
	if accepted := h.fateOf(q, e.Offset).accepted; accepted != 0 && accepted < asked {
		h.report(Redelivered, "%v: group %s had accepted %v at offset %d, and %s was given it again", q.Partition, q.Group, e.ID, e.Offset, member)
	}
	return &Delivery{queue: q, entry: e, member: member, from: h.Now()}
}

// Acknowledge notes that a member is about to accept, release or reject a record.
func (h *History) Acknowledge(d *Delivery, accept bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.fateOf(d.queue, d.entry.Offset)
	d.until, f.done = h.Now(), f.done || accept
}

// Acknowledged notes that this succeeded. Locked says that the member's lock must have lasted
// until then: its time had not run out, and neither its session nor the partition had failed.
func (h *History) Acknowledged(d *Delivery, accept, locked bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.fateOf(d.queue, d.entry.Offset)
	if accept && f.accepted == 0 {
		f.accepted = h.Now()
	}
	if !locked {
		return
	}
	for _, other := range f.held {
		if other.from < d.until && d.from < other.until {
			h.report(HeldTwice, "%v: %s and %s of group %s both held %v at offset %d",
				d.queue.Partition, other.member, d.member, d.queue.Group, d.entry.ID, d.entry.Offset)
		}
	}
	f.held = append(f.held, d)
}

// DeadLetter notes that the dead letter of an offset has been read.
func (h *History) DeadLetter(q Queue, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fateOf(q, offset).done = true
}

// Drained notes that nothing more is written to a queue, and that the cluster calls all of it finished.
// Each of its records must then have been accepted, or have a dead letter.
func (h *History) Drained(q Queue) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drained = append(h.drained, q)
}

func (h *History) checkQueues(logs map[Partition][]Copy) {
	for _, q := range h.drained {
		if len(logs[q.Partition]) == 0 {
			continue
		}
		log := logs[q.Partition][0]
		for _, e := range log.Entries {
			_, committed := slices.BinarySearchFunc(log.Committed, e, byOffset)
			w := h.writes[e.ID]
			hidden := q.Isolation == Committed && w != nil && w.Transaction != 0 && !committed
			if !hidden && e.Offset >= h.trimmed[q.Partition] && !h.fateOf(q, e.Offset).done {
				h.report(Unprocessed, "%v: group %s has finished with %v at offset %d, but nobody accepted it and it has no dead letter",
					q.Partition, q.Group, e.ID, e.Offset)
			}
		}
	}
}
