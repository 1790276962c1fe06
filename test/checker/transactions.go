package checker

// checkTransactions holds committed reads, those of consumers and the final
// ones, against what the producers decided.
func (h *History) checkTransactions(logs map[Partition][]Copy) {
	visible, inLog := map[int64]ID{}, map[ID]bool{}
	show := func(p Partition, entries []Entry) {
		for _, e := range entries {
			w := h.writes[e.ID]
			if w == nil || w.Transaction == 0 {
				continue
			}
			visible[w.Transaction] = e.ID
			if h.transactions[w.Transaction] == Aborted {
				h.report(AbortedRead, "%v: %v at offset %d was read as committed, but transaction %d never was", p, e.ID, e.Offset, w.Transaction)
			}
		}
	}
	for p, reads := range h.reads {
		for _, r := range reads {
			if r.isolation == Committed {
				show(p, r.entries)
			}
		}
	}
	for p, copies := range logs {
		for i, c := range copies {
			show(p, c.Committed)
			for _, e := range c.Committed {
				inLog[e.ID] = inLog[e.ID] || i == 0
			}
		}
	}
	var balance int64
	for _, w := range h.writes {
		other, partly := visible[w.Transaction]
		switch {
		case w.Transaction == 0 || len(logs[w.Partition]) == 0:
		case inLog[w.ID]:
			balance += w.Amount
		case h.transactions[w.Transaction] == Done:
			h.report(LostCommit, "%v: transaction %d committed, but its record %v cannot be read", w.Partition, w.Transaction, w.ID)
		case partly:
			h.report(Torn, "%v: of transaction %d, %v was read and %v cannot be", w.Partition, w.Transaction, other, w.ID)
		}
	}
	if balance != 0 {
		h.report(Unbalanced, "the committed transfers add up to %d", balance)
	}
}
