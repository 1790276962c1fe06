package checker

// checkTransactions holds committed reads, those of consumers and the final
// ones, against what the producers decided.
func (h *History) checkTransactions(logs map[Partition][]Copy) {
	visible, copiesWith := map[int64]bool{}, map[ID]int{}
	for transaction := range h.offsetsSeen {
		if visible[transaction] = true; h.transactions[transaction] == Aborted {
			h.report(AbortedRead, "the offsets of transaction %d were read as committed, but it never was", transaction)
		}
	}
	show := func(p Partition, entries []Entry) {
		for _, e := range entries {
			w := h.writes[e.ID]
			if w == nil || w.Transaction == 0 {
				continue
			}
			visible[w.Transaction] = true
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
		for _, c := range copies {
			show(p, c.Committed)
			for _, e := range c.Committed {
				copiesWith[e.ID]++
			}
		}
	}
	var balance int64
	for _, w := range h.writes {
		switch {
		case w.Transaction == 0 || len(logs[w.Partition]) == 0:
		case copiesWith[w.ID] >= len(logs[w.Partition]):
			balance += w.Amount
		case h.transactions[w.Transaction] == Done:
			h.report(LostCommit, "%v: transaction %d committed, but its record %v cannot be read", w.Partition, w.Transaction, w.ID)
		case visible[w.Transaction]:
			h.report(Torn, "%v: part of transaction %d was read, and its record %v cannot be", w.Partition, w.Transaction, w.ID)
		}
	}
	if balance != 0 {
		h.report(Unbalanced, "the committed transfers add up to %d", balance)
	}
}
