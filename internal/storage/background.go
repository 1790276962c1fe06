package storage

import (
	"context"
	"fmt"
	"path/filepath"
	"time"
)

const (
	// roundInterval is how far the offsets file's offsets may lag behind.
	roundInterval = 5 * time.Second

	// An active segment gets a checkpoint, which bounds what recovery must read again,
	// once busyBytes have waited for busyAge, or anything for idleAge.
	busyBytes = 1 << 20
	busyAge   = time.Minute
	idleAge   = 10 * time.Minute
)

// checkpointSchedule decides when a log's offsets and its active segment's checkpoint are next saved.
type checkpointSchedule struct {
	queued         bool  // the log is in its directory's queue
	idle           bool  // the log is idle, and checkpointIdle will be called
	endAtLastRound int64 // the log's end at the last round
	unsavedSince   int64 // when the active segment outgrew its checkpoint, in Unix seconds, or 0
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

// markDirty queues the log for the directory's next round. The caller holds mu.
func (l *logState) markDirty() {
	l.checkInvariants()
	if l.queued || !l.onDisk {
		return
	}
	l.queued = true
	d := l.dir
	d.mu.Lock()
	d.queued = append(d.queued, l)
	d.mu.Unlock()
	wake(d.wakeRounds)
}

// runRounds commits the offsets of all logs that have changed with one fsync, every
// roundInterval. It has no timer while no log changes or awaits a checkpoint.
func (d *dir) runRounds() {
	var idle []idleLog // in order of time
	for await(d.store, d.wakeRounds) && await(d.store, time.After(roundInterval)) && d.err() == nil {
		d.mu.Lock()
		logs := d.queued
		d.queued = nil
		d.mu.Unlock()
		now := time.Now()
		for _, l := range logs {
			if l.runSchedule(now) {
				idle = append(idle, idleLog{l, now.Add(idleAge)})
			}
		}
		for len(idle) > 0 && !idle[0].until.After(now) {
			idle[0].log.checkpointIdle()
			idle[0], idle = idleLog{}, idle[1:]
		}
		if d.check(d.offsetsFile.Commit()) != nil || len(idle) > 0 {
			wake(d.wakeRounds)
		}
	}
}

// idleLog is a log that has stopped changing and only awaits its checkpoint. It is left out of the
// rounds until then, so that many idle logs cost nothing.
type idleLog struct {
	log   *logState
	until time.Time
}

func (l *logState) checkpointIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle = false; !l.closed && l.unsavedSince != 0 {
		l.dir.schedule(l.dir.stale, l)
		l.markDirty()
	}
}

// runSchedule puts the log's offsets in the offsets file, queues the checkpoints that are due, and frees
// what only a busy log needs. It reports whether the log has just become idle.
func (l *logState) runSchedule(now time.Time) (becameIdle bool) {
	l.saveOffsets()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queued = false
	if l.closed || l.blocked() {
		return false
	}
	active := l.active()
	unchanged := active.Next == l.endAtLastRound
	if l.endAtLastRound = active.Next; unchanged {
		l.tail = nil
	}
	unsaved, sealing := active.Size-active.checkpointed, false
	for _, seg := range l.segments {
		sealing = sealing || seg.pendingState != nil
	}
	if unsaved == 0 || l.unsavedSince == 0 {
		l.unsavedSince = now.Unix()
	}
	switch age := now.Sub(time.Unix(l.unsavedSince, 0)); {
	case age >= idleAge || age >= busyAge && unsaved >= busyBytes:
		l.dir.schedule(l.dir.stale, l)
	case sealing:
		l.dir.schedule(l.dir.sealed, l)
	case unchanged && unsaved == 0:
		l.snapshots, l.unsavedSince = nil, 0
		return false
	case unchanged && unsaved < busyBytes:
		becameIdle, l.idle = !l.idle, true
		return becameIdle
	}
	l.markDirty()
	return false
}

// schedule adds a log to d.sealed or d.stale.
func (d *dir) schedule(queue map[*logState]struct{}, l *logState) {
	d.mu.Lock()
	queue[l] = struct{}{}
	d.mu.Unlock()
	wake(d.wakeTasks)
}

// discard renames a folder out of the way, for runTasks to remove.
func (d *dir) discard(folder string) error {
	path := filepath.Join(d.path, fmt.Sprintf("%016x%s", newLogID(), trashSuffix))
	if err := d.moveFolder(folder, path); err != nil {
		return err
	}
	d.namesUnsynced.Store(true)
	d.scheduleRemoval(path)
	return nil
}

func (d *dir) scheduleRemoval(path string) {
	d.mu.Lock()
	d.trash = append(d.trash, path)
	d.mu.Unlock()
	wake(d.wakeTasks)
}

// runTasks writes checkpoints and removes deleted folders, which appends must not wait for. A task
// that fails has either taken the directory offline or is retried: a checkpoint in the next
// round, a removal at the next start.
func (d *dir) runTasks() {
	for await(d.store, d.wakeTasks) && d.err() == nil {
		if task := d.nextTask(); task != nil {
			_ = task()
			wake(d.wakeTasks)
		}
	}
}

func (d *dir) nextTask() func() error {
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
	if task := nextCheckpoint(d.sealed, false); task != nil {
		return task
	}
	return nextCheckpoint(d.stale, true)
}

// nextCheckpoint takes any log off a queue and returns its task, or nil.
func nextCheckpoint(queue map[*logState]struct{}, withActive bool) func() error {
	for l := range queue {
		delete(queue, l)
		return func() error { return l.runCheckpoint(withActive) }
	}
	return nil
}

// Throttle throttles background work: it is called with the bytes just handled, and may wait. An
// error ends the work. A nil Throttle does not throttle.
type Throttle func(ctx context.Context, bytes int) error

// throttler calls a Throttle for every so many bytes, and ends the work when its context ends or its
// log closes.
type throttler struct {
	ctx      context.Context
	throttle Throttle
	log      *logState
	bytes    int
}

// interrupted wraps an error that stops a scan, so that it is not blamed on the disk being read.
type interrupted struct{ error }

func (p *throttler) step(bytes int) error {
	if p.bytes += bytes; p.bytes < scanWindow {
		return nil
	}
	return p.report()
}

// report passes on the bytes that the Throttle has not been told of.
func (p *throttler) report() error {
	err := p.ctx.Err()
	if err == nil && p.throttle != nil && p.bytes > 0 {
		err = p.throttle(p.ctx, p.bytes)
	}
	if p.bytes = 0; err == nil {
		err = p.log.Err()
	}
	if err != nil {
		return interrupted{err}
	}
	return nil
}
