package storage

import (
	"encoding/binary"
	"path/filepath"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
)

// A registered broker keeps a frame in each directory, by which its next
// process can tell that a crash has cost it no acknowledged record:
//
//	"TMlr"  broker epoch, boot id, when identity.json last changed,
//	        1 if any topic may be unsynced or else 0, count, then each unsynced topic's id in two halves
//
// Without it the directory counts as one that may have lost records, so it is
// always safe to remove.
const lastRunKind = "TMlr"

// maxUnsynced bounds the topics that the file names, and so how often it is written.
const maxUnsynced = 256

// lastRun is the content of the last-run file.
type lastRun struct {
	brokerEpoch int64
	boot        string
	// identityChanged tells the directory from a backup of it, which has the same files.
	identityChanged int64
	// unsynced lists the topics of which records were acknowledged before they were on disk.
	unsynced    [][16]byte
	allUnsynced bool
}

func (r lastRun) encode() []byte {
	var body frame.Body
	body.Put(r.brokerEpoch, int64(len(r.boot)))
	for _, c := range []byte(r.boot) {
		body.Put(int64(c))
	}
	var all int64
	if r.allUnsynced {
		all = 1
	}
	body.Put(r.identityChanged, all, int64(len(r.unsynced)))
	for _, id := range r.unsynced {
		body.Put(int64(binary.BigEndian.Uint64(id[:8])), int64(binary.BigEndian.Uint64(id[8:])))
	}
	return body.AppendFrame(nil, lastRunKind)
}

func decodeLastRun(data []byte) (run lastRun, err error) {
	r, _, err := frame.Decode(data, lastRunKind)
	if err != nil {
		return run, err
	}
	run.brokerEpoch = r.Int()
	boot := make([]byte, r.Count())
	for i := range boot {
		boot[i] = byte(r.Int())
	}
	run.boot, run.identityChanged, run.allUnsynced = string(boot), r.Int(), r.Int() != 0
	for range r.Count() {
		var id [16]byte
		binary.BigEndian.PutUint64(id[:8], uint64(r.Int()))
		binary.BigEndian.PutUint64(id[8:], uint64(r.Int()))
		run.unsynced = append(run.unsynced, id)
	}
	return run, r.Close()
}

// addUnsynced reports whether any of the topics is new to it.
func (r *lastRun) addUnsynced(topics [][16]byte) (changed bool) {
	for _, id := range topics {
		if r.allUnsynced || slices.Contains(r.unsynced, id) {
			continue
		}
		if changed, r.unsynced = true, append(r.unsynced, id); len(r.unsynced) > maxUnsynced {
			r.unsynced, r.allUnsynced = nil, true
		}
	}
	return changed
}

// Intact says that a directory holds every record that was acknowledged from it. It extends the
// clean shutdown of KIP-966 to crashes that lost nothing.
type Intact struct {
	// BrokerEpoch is that of the last process to use the directory.
	BrokerEpoch int64
	// Except lists the topics whose logs may have lost records.
	Except [][16]byte
}

// takeLastRun reads the last-run file and removes it, since recovery may destroy the evidence of a
// loss. The caller syncs the directory.
func (d *dir) takeLastRun() error {
	data, err := d.takeFile(lastRunFile)
	if err != nil {
		return err
	}
	changed, err := d.identityChanged()
	last, invalid := decodeLastRun(data)
	switch boot := d.fs.BootID(); {
	case err != nil || invalid != nil || last.identityChanged != changed:
	case boot != "" && boot == last.boot:
		// What was not synced is still in the page cache, and may stay there for a while.
		d.intact, d.sameBoot = &Intact{BrokerEpoch: last.brokerEpoch}, true
		d.run.unsynced, d.run.allUnsynced = last.unsynced, last.allUnsynced
	case !last.allUnsynced:
		d.intact = &Intact{BrokerEpoch: last.brokerEpoch, Except: last.unsynced}
	}
	return err
}

func (d *dir) identityChanged() (int64, error) {
	info, err := d.fs.Stat(filepath.Join(d.path, identityFile))
	if err != nil {
		return 0, err
	}
	return vfs.ChangeTime(info), nil
}

// markMaybeLost excepts the log's topic from Intact, as recovery has found that it may have lost
// records.
func (l *logState) markMaybeLost() {
	d := l.dir
	d.runLock.Lock()
	defer d.runLock.Unlock()
	if d.intact != nil && !slices.Contains(d.intact.Except, l.name.TopicID) {
		d.intact.Except = append(d.intact.Except, l.name.TopicID)
	}
}

// settleLastRun corrects Intact by what recovery found. If no log may have lost records it writes
// the file again, in case this process ends before it registers.
func (d *dir) settleLastRun(found loadResult) {
	if found.anyLog {
		d.intact = nil
	}
	for _, l := range found.logs {
		if l.blocked() {
			l.markMaybeLost()
		}
	}
	if d.intact != nil && len(d.intact.Except) == 0 {
		d.updateLastRun(d.intact.BrokerEpoch, nil)
	}
}

// RecordRun notes the broker's epoch in every directory, and adds topics to those
// whose records it acknowledges before they are on disk. Call it before the first
// such record. It waits for the disk only if there is news.
func (s *Store) RecordRun(brokerEpoch int64, unsynced [][16]byte) {
	for _, d := range s.dirs {
		d.updateLastRun(brokerEpoch, unsynced)
	}
}

func (d *dir) updateLastRun(brokerEpoch int64, unsynced [][16]byte) {
	d.runLock.Lock()
	defer d.runLock.Unlock()
	if !d.run.addUnsynced(unsynced) && d.run.brokerEpoch == brokerEpoch || d.err() != nil {
		return
	}
	var err error
	d.run.brokerEpoch, d.run.boot = brokerEpoch, d.fs.BootID()
	if d.run.identityChanged, err = d.identityChanged(); err == nil {
		err = vfs.WriteAtomic(d.fs, filepath.Join(d.path, lastRunFile), d.run.encode())
	}
	if d.check(err) != nil && d.err() == nil {
		// A full disk can do without the file, but not with an outdated one.
		_ = d.must(d.removeLastRun())
	}
}

// dropLastRun removes the file from a failed directory, whose page cache may have dropped records.
func (d *dir) dropLastRun() {
	d.runLock.Lock()
	defer d.runLock.Unlock()
	_ = d.removeLastRun() // The controller is told of the failure too.
}

func (d *dir) removeLastRun() error {
	if err := removeIfPresent(d.fs, filepath.Join(d.path, lastRunFile)); err != nil {
		return err
	}
	return d.fs.SyncDir(d.path)
}

// A clean stop leaves the same frame in every directory:
//
//	"TMcs"  broker epoch, count, then the first 8 bytes of each directory's id
//
// It counts only if all of those directories come back with it, since one that was
// wiped or left out has lost data.
const cleanStopKind = "TMcs"

func (d *dir) shortID() int64 { return int64(binary.BigEndian.Uint64(d.id[:])) }

func (s *Store) markCleanStop(epoch int64) error {
	var body frame.Body
	body.Put(epoch, int64(len(s.dirs)))
	for _, d := range s.dirs {
		body.Put(d.shortID())
	}
	for _, d := range s.dirs {
		if err := d.check(vfs.WriteAtomic(d.fs, filepath.Join(d.path, cleanStopFile), body.AppendFrame(nil, cleanStopKind))); err != nil {
			return err
		}
	}
	return nil
}

// takeCleanStop durably removes the clean-stop files, and returns its broker epoch or -1.
func (s *Store) takeCleanStop() int64 {
	var epochs, expected, marked []int64
	for _, d := range s.dirs {
		if d.err() != nil {
			continue
		}
		data, err := d.takeFile(cleanStopFile)
		if err == nil {
			err = d.takeLastRun()
		}
		if err == nil {
			// This also settles whatever a killed process left unsynced here.
			err = d.fs.SyncDir(d.path)
		}
		if err != nil {
			_ = d.fail(err)
		} else if r, _, err := frame.Decode(data, cleanStopKind); err == nil {
			epoch := r.Int()
			if d.stoppedCleanly = true; epoch >= 0 {
				d.intact, d.run.unsynced, d.run.allUnsynced = &Intact{BrokerEpoch: epoch}, nil, false
			}
			epochs, marked = append(epochs, epoch), append(marked, d.shortID())
			for range r.Count() {
				expected = append(expected, r.Int())
			}
		}
	}
	missing := slices.ContainsFunc(expected, func(id int64) bool { return !slices.Contains(marked, id) })
	if missing || len(slices.Compact(epochs)) != 1 {
		return -1
	}
	return epochs[0]
}

// takeFile returns a file's content and removes it. A missing file has none.
func (d *dir) takeFile(name string) ([]byte, error) {
	path := filepath.Join(d.path, name)
	data, err := vfs.ReadFile(d.fs, path)
	if err != nil {
		return nil, vfs.IgnoreMissing(err)
	}
	return data, d.fs.Remove(path)
}

// renewLastRun rewrites the last-run file, which is valid only for the identity.json that it was
// written beside.
func (d *dir) renewLastRun() {
	d.runLock.Lock()
	epoch := d.run.brokerEpoch
	d.run.brokerEpoch = -1
	d.runLock.Unlock()
	d.updateLastRun(epoch, nil)
}
