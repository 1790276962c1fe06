package checker

import (
	"cmp"
	"maps"
	"slices"
)

// Copy is one replica's log, read once the cluster has settled.
type Copy struct {
	Broker int32
	// Start is the log start offset.
	Start int64
	// Entries is what an Uncommitted read gives, and Committed what a Committed
	// one does. The latter is needed only where there were transactions.
	Entries, Committed []Entry
}

// Check returns every broken promise. logs holds each partition's copies, the
// leader's first. A partition that is left out counts as deleted on purpose.
func (h *History) Check(logs map[Partition][]Copy) []Finding {
	h.mu.Lock()
	defer h.mu.Unlock()
	sent := map[Partition][]*write{}
	for _, w := range slices.SortedFunc(maps.Values(h.writes), byID) {
		sent[w.Partition] = append(sent[w.Partition], w)
	}
	for p, writes := range sent {
		known := h.placements(p, writes)
		for i, c := range logs[p] {
			log := h.index(p, c, writes)
			if i == 0 {
				h.checkOrder(log)
				h.checkReads(log)
			} else {
				h.compare(log, logs[p][0])
			}
			h.checkKept(log, known)
		}
	}
	for p := range logs {
		if len(sent[p]) == 0 && len(logs[p]) > 0 {
			h.checkOrder(h.index(p, logs[p][0], nil))
		}
	}
	h.checkTransactions(logs)
	h.checkQueues(logs)
	return slices.Clone(h.findings)
}

func byID(a, b *write) int {
	return cmp.Or(cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.Sequence, b.Sequence))
}

// placement is a client's evidence that a record was at an offset.
type placement struct {
	Entry
	ifGone Kind
}

// placements gathers all such evidence, by offset, and checks it against itself.
func (h *History) placements(p Partition, writes []*write) []placement {
	byOffset := map[int64]placement{}
	var all []placement
	add := func(e Entry, ifGone Kind) {
		old, ok := byOffset[e.Offset]
		if ok && old.ID == e.ID {
			return
		}
		if ok && e.Offset >= 0 {
			h.report(Conflict, "%v: clients saw both %v and %v at offset %d", p, old.ID, e.ID, e.Offset)
		}
		byOffset[e.Offset] = placement{e, ifGone}
		all = append(all, placement{e, ifGone})
	}
	for _, w := range writes {
		if w.acked {
			add(Entry{Offset: w.offset, ID: w.ID}, Lost)
		}
	}
	for _, r := range h.reads[p] {
		for _, e := range r.entries {
			h.checkSent(p, e)
			add(e, Withdrawn)
		}
	}
	slices.SortStableFunc(all, func(a, b placement) int { return cmp.Compare(a.Offset, b.Offset) })
	return all
}

func (h *History) checkSent(p Partition, e Entry) {
	switch w := h.writes[e.ID]; {
	case w == nil || w.Partition != p:
		h.report(Phantom, "%v: offset %d holds %v, which nobody sent there", p, e.Offset, e.ID)
	case w.refused:
		h.report(Phantom, "%v: offset %d holds %v, which was refused", p, e.Offset, e.ID)
	}
}

// log is a copy, indexed.
type log struct {
	Copy
	partition Partition
	at        map[int64]ID
	holds     map[ID]bool
	// Of each key: its last offset here, and the last offset of a tombstone,
	// which is the end of time for one that may be anywhere.
	last, lastTombstone map[string]int64
}

const anywhere = 1 << 62

func (h *History) index(p Partition, c Copy, writes []*write) log {
	l := log{Copy: c, partition: p, at: map[int64]ID{}, holds: map[ID]bool{}, last: map[string]int64{}, lastTombstone: map[string]int64{}}
	for _, e := range c.Entries {
		l.at[e.Offset], l.holds[e.ID] = e.ID, true
		if w := h.writes[e.ID]; w != nil && w.Key != "" {
			l.last[w.Key] = e.Offset
		}
	}
	for _, w := range writes {
		switch {
		case !w.Tombstone || w.refused:
		case w.offset < 0:
			l.lastTombstone[w.Key] = anywhere
		default:
			l.lastTombstone[w.Key] = max(l.lastTombstone[w.Key], w.offset)
		}
	}
	return l
}

// checkKept finds records that clients saw, and that are gone without a reason.
func (h *History) checkKept(l log, known []placement) {
	for _, k := range known {
		w := h.writes[k.ID]
		id, occupied := l.at[k.Offset]
		switch {
		case w == nil || occupied && id == k.ID || k.Offset < 0 && l.holds[k.ID]:
		case occupied:
			h.report(k.ifGone, "%v on broker %d: offset %d held %v, and now holds %v", l.partition, l.Broker, k.Offset, k.ID, id)
		case k.Offset < min(l.Start, h.trimmed[l.partition]) && l.Start > 0:
		case w.Key != "" && h.mayBeAborted(w): // Compaction drops what was aborted.
		case w.Key != "":
			h.checkCompacted(l, k, w)
		default:
			h.report(k.ifGone, "%v on broker %d: %v is gone from offset %d", l.partition, l.Broker, k.ID, k.Offset)
		}
	}
}

// checkCompacted judges a keyed record that is gone.
func (h *History) checkCompacted(l log, k placement, w *write) {
	switch last, present := l.last[w.Key]; {
	case present && last > k.Offset:
	case present && w.Tombstone:
		h.report(Revived, "%v on broker %d: key %s was deleted at offset %d, yet has its value of offset %d", l.partition, l.Broker, w.Key, k.Offset, last)
	case !present && (w.Tombstone || l.lastTombstone[w.Key] > k.Offset):
	default:
		h.report(k.ifGone, "%v on broker %d: %v, the last value of key %s, is gone from offset %d", l.partition, l.Broker, k.ID, w.Key, k.Offset)
	}
}

func (h *History) checkOrder(l log) {
	seen, last := map[ID]int64{}, map[int32]Entry{}
	for _, e := range l.Entries {
		h.checkSent(l.partition, e)
		if w := h.writes[e.ID]; w == nil || !w.Idempotent {
			continue
		}
		if first, ok := seen[e.ID]; ok {
			h.report(Duplicate, "%v: %v is at offsets %d and %d", l.partition, e.ID, first, e.Offset)
		} else if before, ok := last[e.Producer]; ok && before.Sequence > e.Sequence {
			h.report(Reordered, "%v: %v at offset %d comes after %v at offset %d", l.partition, e.ID, e.Offset, before.ID, before.Offset)
		}
		seen[e.ID], last[e.Producer] = e.Offset, e
	}
}

// checkReads finds records that a read passed over.
func (h *History) checkReads(l log) {
	for _, r := range h.reads[l.partition] {
		want := l.Entries
		if r.isolation == Committed {
			want = l.Committed
		}
		if !slices.IsSortedFunc(r.entries, byOffset) {
			h.report(Reordered, "%v: a read from offset %d gave offsets out of order", l.partition, r.from)
			continue
		}
		first, _ := slices.BinarySearchFunc(want, Entry{Offset: r.from}, byOffset)
		for _, e := range want[first:] {
			if e.Offset > r.entries[len(r.entries)-1].Offset {
				break
			}
			if _, got := slices.BinarySearchFunc(r.entries, e, byOffset); !got && !h.disposable(l, e) {
				h.report(Skipped, "%v: a read from offset %d passed over %v at offset %d", l.partition, r.from, e.ID, e.Offset)
			}
		}
	}
}

// disposable reports whether compaction may drop an entry. Each copy is compacted in
// its own time, so the one that was read may have done so before this one.
func (h *History) disposable(l log, e Entry) bool {
	w := h.writes[e.ID]
	return w != nil && w.Key != "" && (w.Tombstone || l.last[w.Key] > e.Offset || h.mayBeAborted(w))
}

func (h *History) mayBeAborted(w *write) bool {
	return w.Transaction != 0 && h.transactions[w.Transaction] != Done
}

func byOffset(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) }

// compare finds differences between a follower and its leader, other than in
// how far each has got with deleting and compacting.
func (h *History) compare(l log, leader Copy) {
	for _, pair := range [][2][]Entry{{l.Entries, leader.Entries}, {leader.Entries, l.Entries}, {l.Committed, leader.Committed}, {leader.Committed, l.Committed}} {
		for _, e := range pair[0] {
			w := h.writes[e.ID]
			keyed := w != nil && w.Key != ""
			i, found := slices.BinarySearchFunc(pair[1], e, byOffset)
			switch {
			case !found && (keyed || e.Offset < max(l.Start, leader.Start)):
			case !found:
				h.report(Diverged, "%v: only one of brokers %d and %d shows %v at offset %d", l.partition, leader.Broker, l.Broker, e.ID, e.Offset)
			case pair[1][i].ID != e.ID || !keyed && pair[1][i].Sum != e.Sum:
				h.report(Diverged, "%v: brokers %d and %d differ at offset %d", l.partition, leader.Broker, l.Broker, e.Offset)
			}
		}
	}
}
