package inflight

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// record is one offset in a model that keeps each by itself.
type record struct {
	member     string
	expires    time.Time
	deliveries int16
	done, owed bool
}

type model struct {
	*queue
	rng     *rand.Rand
	records []record
}

func (m *model) fail(r *record) {
	*r = record{done: !m.Rules.DeadLetters, owed: m.Rules.DeadLetters}
}

func (m *model) releaseIf(due func(record) bool) {
	for i := range m.records {
		if r := &m.records[i]; r.member != "" && due(*r) {
			if r.member = ""; int(r.deliveries) >= m.Rules.DeliveryLimit {
				m.fail(r)
			}
		}
	}
}

func (m *model) take(member string) (taken int) {
	m.exact = m.rng.IntN(2) == 0
	maxRecords := 1 + m.rng.IntN(12)
	for _, a := range m.acquire(member, maxRecords) {
		for offset := a.First; offset <= a.Last; offset++ {
			r := &m.records[offset]
			if r.member != "" || r.done || r.owed || a.Deliveries != r.deliveries+1 || int(a.Deliveries) > m.Rules.DeliveryLimit {
				m.t.Fatalf("offset %d was delivered as %+v, and is %+v", offset, a, *r)
			}
			*r = record{member: member, expires: m.now.Add(m.Rules.LockDuration), deliveries: a.Deliveries}
			taken++
		}
	}
	if m.exact && taken > maxRecords {
		m.t.Fatalf("%d records for a limit of %d", taken, maxRecords)
	}
	return taken
}

func (m *model) acknowledgeSome(member string) {
	var acks []Ack
	for i := range m.records {
		r, kind := &m.records[i], int8(m.rng.IntN(7))
		if r.member != member || kind > Renew {
			continue
		}
		if last := len(acks) - 1; last >= 0 && acks[last].Last == int64(i)-1 {
			acks[last].Last, acks[last].Types = int64(i), append(acks[last].Types, kind)
		} else {
			acks = append(acks, Ack{int64(i), int64(i), []int8{kind}})
		}
		switch {
		case kind == Renew:
			r.expires = m.now.Add(m.Rules.LockDuration)
		case kind == Reject || kind == Release && int(r.deliveries) >= m.Rules.DeliveryLimit:
			m.fail(r)
		case kind == Release:
			r.member = ""
		default:
			*r = record{done: true}
		}
	}
	m.refuses(Validate(acks, true), member, acks...)
}

func (m *model) writeLetters() {
	owed := m.Archiving()
	for _, f := range owed {
		for offset := f.First; offset < f.End; offset++ {
			if !m.records[offset].owed {
				m.t.Fatalf("offset %d is owed no letter", offset)
			}
			m.records[offset] = record{done: true}
		}
	}
	m.Archived(owed, m.End(), true)
}

func (m *model) step() {
	switch member := string(rune('a' + m.rng.IntN(3))); m.rng.IntN(12) {
	case 0:
		m.ReleaseAll(member)
		m.releaseIf(func(r record) bool { return r.member == member })
	case 1:
		m.pass(20 * time.Second)
		m.releaseIf(func(r record) bool { return !r.expires.After(m.now) })
	case 2:
		m.reload()
		for i, r := range m.records {
			if r.member != "" {
				m.records[i] = record{deliveries: r.deliveries - 1}
			}
		}
	case 3:
		m.writeLetters()
	case 4, 5, 6, 7:
		m.acknowledgeSome(member)
	default:
		m.take(member)
	}
}

func TestAWindowAgreesWithAModelOfSingleRecords(t *testing.T) {
	for seed := range uint64(300) {
		m := &model{queue: newQueue(t), rng: rand.New(rand.NewPCG(seed, 0))}
		m.Rules.MaxLocks, m.Rules.DeliveryLimit, m.Rules.DeadLetters = 5+m.rng.IntN(30), 2+m.rng.IntN(5), seed%2 == 0
		for len(m.records) < 100 {
			m.records = append(m.records, slices.Repeat([]record{{done: true}}, m.rng.IntN(4)/3*5)...)
			first, size, skip := len(m.records), 1+m.rng.IntN(8), m.rng.IntN(6) == 0
			m.log = append(m.log, Batch{int64(first), int64(first + size), skip})
			m.records = append(m.records, slices.Repeat([]record{{done: skip}}, size)...)
		}
		for steps := 0; m.Start() < int64(len(m.records)); steps++ {
			m.step()
			if first := slices.IndexFunc(m.records, func(r record) bool { return !r.done }); first >= 0 && m.Start() > int64(first) {
				t.Fatalf("seed %d: the start offset %d is past offset %d, which is %+v", seed, m.Start(), first, m.records[first])
			}
			if steps > 10_000 {
				t.Fatalf("seed %d: stuck at offset %d", seed, m.Start())
			}
		}
	}
}
