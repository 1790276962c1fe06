package storage

import "time"

// CleanerBacklog returns the bytes that wait for the cleaner: those that it may compact
// and has not, once they have reached min.cleanable.dirty.ratio.
func (l *Log) CleanerBacklog() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cfg == nil || !l.cfg.Compact || l.err() != nil {
		return 0
	}
	from, stable, minLag := firstDirty(l.offsets), l.lastStable(), l.cfg.MinCompactionLag.Milliseconds()
	now := time.Now().UnixMilli()
	var total, dirty int64
	for _, seg := range l.segments[:len(l.segments)-1] {
		if seg.Next > from {
			if seg.Next > stable || minLag > 0 && now-seg.MaxTimestamp < minLag {
				break
			}
			dirty += seg.Size
		}
		total += seg.Size
	}
	if float64(dirty) < l.cfg.MinCleanableRatio*float64(total) {
		return 0
	}
	return dirty
}
