package storage

import (
	"fmt"
	"path/filepath"
	"time"
)

const (
	// journalInterval is how far the journal's offsets may lag behind.
	journalInterval = 5 * time.Second

	// An active segment gets a checkpoint, which bounds what recovery must read again,
	// once busyBytes have waited for busyAge, or anything for quietAge.
	busyBytes = 1 << 20
	busyAge   = time.Minute
	quietAge  = 10 * time.Minute
)

// checkpointSchedule decides when a log's offsets and its active segment's checkpoint are next saved.
type checkpointSchedule struct {
	touched      bool  // the log is in its directory's queue
	resting      bool  // the log is idle, and endRest will be called
	endAtVisit   int64 // the log's end at the last round
	unsavedSince int64 // when the active segment outgrew its checkpoint, in Unix seconds, or 0
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await waits for a signal, and reports false if the store stops instead.
func await[T any](s *Store, signal <-chan T) bool {
	select {
	case <-s.stop:
		return false
	case <-signal:
		return true
	}
}

// touch asks for a visit from keepJournal. The caller holds mu.
func (l *logState) touch() {
	l.checkInvariants()
	if l.touched || !l.onDisk {
		return
	}
	l.touched = true
	d := l.dir
	d.mu.Lock()
	d.touched = append(d.touched, l)
	d.mu.Unlock()
	wake(d.wakeJournal)
}

// keepJournal visits the logs that have changed, and commits their offsets
// together. While none changes or rests it has no timer.
func (d *dir) keepJournal() {
	var resting []restingLog // in order of time
	for await(d.store, d.wakeJournal) && await(d.store, time.After(journalInterval)) && d.err() == nil {
		d.mu.Lock()
		logs := d.touched
		d.touched = nil
		d.mu.Unlock()
		now := time.Now()
		for _, l := range logs {
			if l.visit(now) {
				resting = append(resting, restingLog{l, now.Add(quietAge)})
			}
		}
		for len(resting) > 0 && !resting[0].until.After(now) {
			resting[0].log.endRest()
			resting[0], resting = restingLog{}, resting[1:]
		}
		if d.check(d.journal.Commit()) != nil || len(resting) > 0 {
			wake(d.wakeJournal)
		}
	}
}

// restingLog is an idle log that lacks only its checkpoint. It gets no visits
// meanwhile, or every round would cost as much as there are such logs.
type restingLog struct {
	log   *logState
	until time.Time
}

func (l *logState) endRest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resting = false; !l.closed && l.unsavedSince != 0 {
		l.dir.schedule(l.dir.stale, l)
		l.touch()
	}
}

// visit records a log's offsets, asks for the checkpoints that are due, and frees
// what only a busy log needs. It reports whether the log begins to rest.
func (l *logState) visit(now time.Time) (rests bool) {
	l.record()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.touched = false
	if l.closed || l.blocked() {
		return false
	}
	active := l.active()
	idle := active.Next == l.endAtVisit
	if l.endAtVisit = active.Next; idle {
		l.tail = nil
	}
	unsaved, sealing := active.Size-active.saved, false
	for _, seg := range l.segments {
		sealing = sealing || seg.closing != nil
	}
	if unsaved == 0 || l.unsavedSince == 0 {
		l.unsavedSince = now.Unix()
	}
	switch age := now.Sub(time.Unix(l.unsavedSince, 0)); {
	case age >= quietAge || age >= busyAge && unsaved >= busyBytes:
		l.dir.schedule(l.dir.stale, l)
	case sealing:
		l.dir.schedule(l.dir.sealed, l)
	case idle && unsaved == 0:
		l.marks, l.unsavedSince = nil, 0
		return false
	case idle && unsaved < busyBytes:
		rests, l.resting = !l.resting, true
		return rests
	}
	l.touch()
	return false
}

// schedule adds a log to d.sealed or d.stale.
func (d *dir) schedule(queue map[*logState]struct{}, l *logState) {
	d.mu.Lock()
	queue[l] = struct{}{}
	d.mu.Unlock()
	wake(d.wakeChores)
}

// discard renames a folder out of the way, for doChores to remove.
func (d *dir) discard(folder string) error {
	path := filepath.Join(d.path, fmt.Sprintf("%016x%s", newLogID(), trashSuffix))
	if err := d.fs.Rename(folder, path); err != nil {
		return err
	}
	d.newNames.Store(true)
	d.scheduleRemoval(path)
	return nil
}

func (d *dir) scheduleRemoval(path string) {
	d.mu.Lock()
	d.trash = append(d.trash, path)
	d.mu.Unlock()
	wake(d.wakeChores)
}

// doChores does the slow work that appends must not wait for. A chore that fails
// has either failed the directory, or comes up again: a checkpoint at the log's
// next visit, a removal at the next start.
func (d *dir) doChores() {
	for await(d.store, d.wakeChores) && d.err() == nil {
		if chore := d.nextChore(); chore != nil {
			_ = chore()
			wake(d.wakeChores)
		}
	}
}

func (d *dir) nextChore() func() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.trash) > 0 {
		path := d.trash[0]
		d.trash = d.trash[1:]
		return func() error {
			// The rename comes first, or a power loss could bring back half a log.
			if err := d.syncNames(); err != nil {
				return err
			}
			return d.check(d.fs.RemoveAll(path))
		}
	}
	if chore := nextCheckpoint(d.sealed, false); chore != nil {
		return chore
	}
	return nextCheckpoint(d.stale, true)
}

// nextCheckpoint takes any log off a queue and returns its chore, or nil.
func nextCheckpoint(queue map[*logState]struct{}, withActive bool) func() error {
	for l := range queue {
		delete(queue, l)
		return func() error { return l.runCheckpoint(withActive) }
	}
	return nil
}
