package remote

import (
	"sync"
	"time"
)

// spotChecks lets a broker's idle partitions notice an emptied bucket, without a request from each:
// one of them looks for its manifest now and then, and all do once any has missed its own.
type spotChecks struct {
	mu           sync.Mutex
	last, missed time.Time
}

// due reports whether a partition that saw its manifest at some time is to look again. One that saw it
// lately must not take the turn, as it may have started over since the last check.
func (s *spotChecks) due(seen time.Time, interval time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !seen.After(s.missed) {
		return true
	}
	if time.Since(seen) < interval || time.Since(s.last) < interval/2 {
		return false
	}
	s.last = time.Now()
	return true
}

func (s *spotChecks) miss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.missed = time.Now()
}

// spotCheck is for a manifest that open has loaded.
func (l *Log) spotCheck() error {
	if l.seen.IsZero() {
		l.seen = time.Now()
	}
	if !l.tier.spotChecks.due(l.seen, l.tier.Config().UploadInterval) {
		return nil
	}
	return l.lookForManifest()
}

func (l *Log) lookForManifest() error {
	asked := time.Now()
	err := l.change(l.ctx, func(*Manifest) (bool, error) { return false, l.checkPresent(l.ctx) })
	if err == nil {
		l.seen = asked
	}
	return err
}
