package checker

import (
	"slices"
	"testing"
)

func TestEachBrokenPromiseOfAQueueIsFoundAndNothingElse(t *testing.T) {
	q, record := Queue{Group: "g", Partition: p0}, entries(1)[0]
	deliver := func(h *History, member string) *Delivery { return h.Deliver(q, member, h.Now(), record) }
	finish := func(h *History, d *Delivery, accept, locked bool) {
		h.Acknowledge(d, accept)
		h.Acknowledged(d, accept, locked)
	}
	for name, tc := range map[string]struct {
		do   func(*History)
		want []Kind
	}{
		"released, then accepted": {func(h *History) { finish(h, deliver(h, "a"), false, true); finish(h, deliver(h, "b"), true, true) }, nil},
		"never delivered":         {func(*History) {}, []Kind{Unprocessed}},
		"rejected, no letter":     {func(h *History) { finish(h, deliver(h, "a"), false, true) }, []Kind{Unprocessed}},
		"dead letter":             {func(h *History) { h.DeadLetter(q, 0) }, nil},
		"trimmed":                 {func(h *History) { h.Trim(p0, 1) }, nil},
		"accepted, delivered":     {func(h *History) { finish(h, deliver(h, "a"), true, true); deliver(h, "b") }, []Kind{Redelivered}},
		"acceptance unanswered":   {func(h *History) { h.Acknowledge(deliver(h, "a"), true); deliver(h, "b") }, nil},
		"a slow reply": {func(h *History) {
			asked := h.Now()
			finish(h, deliver(h, "a"), true, true)
			h.Deliver(q, "b", asked, record)
		}, nil},
		"held by two": {func(h *History) {
			a := deliver(h, "a")
			finish(h, deliver(h, "b"), true, true)
			finish(h, a, true, true)
		}, []Kind{HeldTwice}},
		"the first lock had expired": {func(h *History) {
			a := deliver(h, "a")
			finish(h, deliver(h, "b"), true, true)
			finish(h, a, true, false)
		}, nil},
	} {
		var h History
		h.Send(Write{ID: record.ID, Partition: p0})
		tc.do(&h)
		h.Drained(q)
		findings := h.Check(map[Partition][]Copy{p0: {{Entries: entries(1)}}})
		if !slices.EqualFunc(findings, tc.want, func(f Finding, k Kind) bool { return f.Kind == k }) {
			t.Errorf("%s: got %v, want %v", name, findings, tc.want)
		}
	}
}
