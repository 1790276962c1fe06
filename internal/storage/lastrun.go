package storage

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/envelope"
)

// A registered broker keeps an envelope in each directory, by which its next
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

// lastRun is the content of that file.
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
	var body envelope.Body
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
	return body.Seal(nil, lastRunKind)
}

func decodeLastRun(data []byte) (run lastRun, err error) {
	r, _, err := envelope.Open(data, lastRunKind)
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

// Intact says that a directory holds every record that was acknowledged from it.
type Intact struct {
	// BrokerEpoch is that of the last process to use the directory.
	BrokerEpoch int64
	// Except lists the topics whose logs may have lost records.
	Except [][16]byte
}

// takeLastRun reads the file and removes it, since recovery may destroy the
// signs of a loss. The caller syncs the directory.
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

// doubt is for a log that start-up finds may have lost records.
func (l *logState) doubt() {
	d := l.dir
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.intact != nil && !slices.Contains(d.intact.Except, l.name.TopicID) {
		d.intact.Except = append(d.intact.Except, l.name.TopicID)
	}
}

// concludeLastRun takes in what recovery found. If nothing is in doubt it puts
// the file back, in case this process ends before it registers.
func (d *dir) concludeLastRun(found inventory) {
	if found.lacksLog {
		d.intact = nil
	}
	for _, l := range found.logs {
		if l.blocked() {
			l.doubt()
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

// disownLastRun is for a directory that has failed: the page cache may have dropped records.
func (d *dir) disownLastRun() {
	d.runLock.Lock()
	defer d.runLock.Unlock()
	_ = d.removeLastRun() // The controller is told of the failure too.
}

func (d *dir) removeLastRun() error {
	if err := d.fs.Remove(filepath.Join(d.path, lastRunFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.fs.SyncDir(d.path)
}
