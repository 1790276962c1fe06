package remote

import (
	"math"
	"slices"
	"strings"
	"time"
)

// sweepDelay is how long after an election or a failed upload all objects are looked through. By
// then a request that was given up has arrived, or hardly will. Retention deletes any that is later.
func (t *Tier) sweepDelay() time.Duration { return 20 * min(t.Config().TaskInterval, time.Hour) }

func (l *Log) sweepSoon() {
	if l.sweepAt.IsZero() {
		l.sweepAt = time.Now().Add(l.tier.sweepDelay())
	}
}

// sweep deletes objects that the manifest does not name: those that its start has passed and, when
// that is due, those of abandoned uploads.
func (l *Log) sweep() error {
	m, now := l.Manifest(), time.Now()
	all := !l.sweepAt.IsZero() && !now.Before(l.sweepAt)
	if !all && m.Start == l.sweptStart || now.Before(m.KeepUntil) {
		return nil
	}
	// A manifest that may still arrive could name more objects. Committing a later one rules that out.
	if err := l.change(l.ctx, func(*Manifest) (bool, error) { return !l.settled, nil }); err != nil {
		return err
	}
	m = l.Manifest()
	below := m.Start
	if all {
		below = math.MaxInt64
	}
	if err := l.deleteUnnamed(m, below); err != nil {
		return err
	}
	if l.sweptStart = m.Start; all {
		l.sweepAt = time.Time{}
	}
	return nil
}

// deleteUnnamed looks at the objects that begin below an offset. It leaves those of later leaders alone.
func (l *Log) deleteUnnamed(m *Manifest, below int64) error {
	page, folder := l.reader(l.ctx, m).pagesInOrder(), l.prefix+objectsFolder
	for o, err := range l.tier.Store.List(l.ctx, folder, "") {
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(o.Key, folder)
		base, next, epoch, ok := parseObjectName(name)
		if ok && base >= below {
			break
		}
		// An adopted object has the epoch of another topic's leader.
		if !ok || epoch > l.epoch && next > m.Adopted {
			continue
		}
		path, err := m.path(base, page)
		if err == nil && !slices.ContainsFunc(path, func(e Entry) bool { return e.Name == name }) {
			err = l.tier.Store.Delete(l.ctx, o.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
