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

// A clean stop leaves the same envelope in every directory:
//
//	"TMcs"  broker epoch, count, then the first 8 bytes of each directory's id
//
// It counts only if all of those directories come back with it, since one that was
// wiped or left out has lost data.
const cleanStopKind = "TMcs"

func (d *dir) shortID() int64 { return int64(binary.BigEndian.Uint64(d.id[:])) }

func (s *Store) markCleanStop(epoch int64) error {
	var body envelope.Body
	body.Put(epoch, int64(len(s.dirs)))
	for _, d := range s.dirs {
		body.Put(d.shortID())
	}
	for _, d := range s.dirs {
		if err := d.check(vfs.WriteAtomic(d.fs, filepath.Join(d.path, cleanStopFile), body.Seal(nil, cleanStopKind))); err != nil {
			return err
		}
	}
	return nil
}

// takeCleanStop durably removes the marks of a clean stop, and returns its broker epoch or -1.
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
		} else if r, _, err := envelope.Open(data, cleanStopKind); err == nil {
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
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return data, d.fs.Remove(path)
}
