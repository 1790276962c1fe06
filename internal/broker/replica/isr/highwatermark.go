package isr

// advanceHighWatermark moves the high watermark up to the shortest log that it must wait for,
// and confirms the leadership checks that the maximal ISR has answered.
func (l *Leader) advanceHighWatermark(env Env) {
	if len(l.assignment.ISR) < l.assignment.MinISR {
		// Replicas that left an ISR this small stay electable (KIP-966), so
		// nothing that they lack may become visible.
		return
	}
	lowest, answered := l.stored, l.check
	for i := range l.followers {
		f := &l.followers[i]
		if f.End < lowest && (l.inMaximalISR(f) || l.nearlyCaughtUp(f, env)) {
			lowest = f.End
		}
		if l.inMaximalISR(f) {
			answered = min(answered, f.check)
		}
	}
	l.confirmed = max(l.confirmed, answered)
	l.highWatermark = max(l.highWatermark, lowest)
}

func (l *Leader) inMaximalISR(f *Follower) bool { return f.InSync || f.ID == l.joiner }

// HighWatermark returns the offset below which records are committed.
func (l *Leader) HighWatermark() int64 { return l.highWatermark }
