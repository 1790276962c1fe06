package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// Backup is the latest metadata of one cluster. Its Time is the last at which that was known to be current.
type Backup struct {
	Cluster, ID string
	Metadata
}

// Find returns the backups in a store. Those that cannot be read are named by
// the error, and the rest are returned all the same.
func Find(ctx context.Context, store bucket.Store) (found []Backup, err error) {
	clusters, err := store.Folders(ctx, "")
	errs := []error{err}
	for _, cluster := range clusters {
		ids, err := store.Folders(ctx, cluster+"/metadata/")
		errs = append(errs, err)
		for _, id := range ids {
			b, folder := Backup{Cluster: cluster, ID: id}, metadataFolder(cluster, id)
			key, err := readLatest(ctx, store, folder, &b.Metadata)
			if errs = append(errs, err); err == nil && key != "" {
				b.Time = later(b.Time, checkTimes(ctx, store, folder)[key])
				found = append(found, b)
			}
		}
	}
	return found, errors.Join(errs...)
}

// ReadOffsets returns the groups' commits, under the time of the oldest part.
func (b *Backup) ReadOffsets(ctx context.Context, store bucket.Store) (all Offsets, err error) {
	folder := offsetsFolder(b.Cluster, b.OffsetsTopic)
	partitions, err := store.Folders(ctx, folder)
	if err != nil {
		return all, err
	}
	checks := checkTimes(ctx, store, folder)
	for _, partition := range partitions {
		if partition+"/" == checkedFolder {
			continue
		}
		var part Offsets
		key, err := readLatest(ctx, store, folder+partition+"/", &part)
		if err != nil {
			return Offsets{}, fmt.Errorf("groups' offsets: %w", err)
		}
		if at := later(part.Time, checks[key]); key != "" && (all.Time.IsZero() || at.Before(all.Time)) {
			all.Time = at
		}
		for _, c := range part.Commits {
			c.Group = cmp.Or(string(c.RawGroup), c.Group)
			all.Commits = append(all.Commits, c)
		}
	}
	return all, nil
}

// checkTimes returns when objects were last found to be current. What cannot be read only makes them seem older.
func checkTimes(ctx context.Context, store bucket.Store, folder string) map[string]time.Time {
	times := map[string]time.Time{}
	keys, _ := versions(ctx, store, folder+checkedFolder)
	for _, key := range keys {
		var c checked
		if read(ctx, store, key, &c) != nil {
			continue
		}
		for _, current := range c.Keys {
			times[current] = later(times[current], c.Time)
		}
	}
	return times
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
