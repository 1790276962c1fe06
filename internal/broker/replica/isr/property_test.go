package isr

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestMain(m *testing.M) { testutil.SeededMain(m) }

// world is a leader, its followers' true logs, and a controller, joined by a
// network that delays, repeats and loses proposals and metadata.
type world struct {
	leader *Leader
	now    time.Time
	ends   map[int32]int64

	committed Assignment // at the controller
	eligible  []int32    // left an ISR that fell below min ISR
	truth     brokers    // at the controller
	known     brokers    // at the leader
	metadata  []Assignment
	sent      []*Proposal

	visible int64 // the highest high watermark that any leader has shown
}

func (w *world) env() Env { return Env{Now: w.now, Brokers: w.known, Limits: limits} }

func (w *world) send(p *Proposal) {
	if p != nil {
		w.sent = append(w.sent, p)
	}
}

func (w *world) commit(isr []int32) {
	if len(isr) >= w.committed.MinISR {
		w.eligible = nil
	} else {
		w.eligible = without(append(w.eligible, w.committed.ISR...), isr...)
	}
	w.committed.ISR, w.committed.PartitionEpoch = isr, w.committed.PartitionEpoch+1
	w.metadata = append(w.metadata, w.committed)
}

func without(ids []int32, drop ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(drop, id) })
}

// decide is the controller's side of a proposal.
func (w *world) decide(p *Proposal) int16 {
	if p.PartitionEpoch != w.committed.PartitionEpoch {
		return kerr.InvalidUpdateVersion.Code
	}
	var isr []int32
	for _, m := range p.ISR {
		if epoch, active := w.truth.Active(m.ID); !active || m.BrokerEpoch >= 0 && m.BrokerEpoch != epoch {
			return kerr.IneligibleReplica.Code
		}
		isr = append(isr, m.ID)
	}
	w.commit(isr)
	return 0
}

func (w *world) actions() map[string]func(*rapid.T) {
	follower := rapid.Int32Range(2, 4)
	return map[string]func(*rapid.T){
		"append": func(*rapid.T) {
			w.ends[1]++
			w.leader.Appended(w.ends[1], w.now)
			w.leader.Stored(w.ends[1])
		},
		"copy": func(t *rapid.T) {
			id := follower.Draw(t, "id")
			w.ends[id] = w.ends[1] - rapid.Int64Range(0, w.ends[1]-w.ends[id]).Draw(t, "short by")
			epoch, _ := w.truth.Active(id)
			w.leader.Acked(id, epoch, Position{End: w.ends[id]}, w.env())
		},
		"all in the leader's ISR copy": func(*rapid.T) {
			for _, id := range without(w.leader.Assignment().ISR, 1) {
				w.ends[id] = w.ends[1]
				epoch, _ := w.truth.Active(id)
				w.leader.Acked(id, epoch, Position{End: w.ends[id]}, w.env())
			}
		},
		"time passes": func(t *rapid.T) {
			w.now = w.now.Add(rapid.SampledFrom([]time.Duration{200 * time.Millisecond, 4 * time.Second, time.Minute}).Draw(t, "pause"))
			w.send(w.leader.Tick(w.env(), Write{}))
		},
		"a proposal arrives, perhaps again": func(t *rapid.T) {
			if len(w.sent) == 0 {
				t.Skip()
			}
			p := w.sent[len(w.sent)-1-rapid.IntRange(0, min(len(w.sent)-1, 2)).Draw(t, "age")]
			if code := w.decide(p); rapid.Bool().Draw(t, "answered") {
				w.send(w.leader.Answered(p, code))
			}
		},
		"metadata arrives": func(t *rapid.T) {
			if len(w.metadata) == 0 {
				t.Skip()
			}
			w.leader.Update(w.metadata[0], w.now)
			w.metadata = w.metadata[1:]
		},
		"metadata about a broker arrives": func(t *rapid.T) {
			id := follower.Draw(t, "id")
			epoch, active := w.truth.Active(id)
			w.known[id] = broker{epoch: epoch, fenced: !active}
		},
		"a broker is fenced, unfenced or wiped": func(t *rapid.T) {
			id := follower.Draw(t, "id")
			epoch, active := w.truth.Active(id)
			if slices.Contains(w.committed.ISR, id) {
				w.commit(without(w.committed.ISR, id))
			}
			if rapid.Bool().Draw(t, "wiped") {
				epoch, w.ends[id], w.eligible = epoch+1, 0, without(w.eligible, id)
			}
			w.truth[id] = broker{epoch: epoch, fenced: active}
		},
		"": w.check,
	}
}

func (w *world) check(t *rapid.T) {
	before := w.leader.HighWatermark()
	w.send(w.leader.Step(w.env()))
	hw := w.leader.HighWatermark()
	if hw < before || hw > w.ends[1] {
		t.Fatalf("the high watermark went from %d to %d in a log that ends at %d", before, hw, w.ends[1])
	}
	w.visible = max(w.visible, hw)
	for _, id := range slices.Concat(w.committed.ISR, w.eligible) {
		if w.ends[id] < w.visible {
			t.Fatalf("broker %d could be elected with %d records, but %d are committed", id, w.ends[id], w.visible)
		}
	}
}

func TestEveryElectableReplicaHoldsEveryCommittedRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{
			now: time.Unix(1e9, 0), truth: brokers{}, known: brokers{},
			// The last leader had committed 3 records; this one knows of 1.
			ends: map[int32]int64{1: 4, 2: 3}, visible: 3,
			committed: Assignment{Replicas: []int32{1, 2, 3, 4}, ISR: []int32{1, 2}, MinISR: rapid.IntRange(1, 2).Draw(t, "min ISR")},
		}
		w.leader = New(1, w.committed, Log{End: 4, Stored: 4, HighWatermark: 1}, w.now)
		for range 4 {
			t.Repeat(w.actions())
		}
	})
}
