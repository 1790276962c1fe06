package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// ErrFenced says that a later leader has taken over the partition's objects.
var ErrFenced = errors.New("the bucket has a manifest of a later leader epoch")

// listVersions returns a partition's manifests and fences, oldest first.
func listVersions(ctx context.Context, store bucket.Store, prefix string) (versions []version, err error) {
	for o, err := range store.List(ctx, prefix+manifestsFolder, "") {
		if err != nil {
			return nil, err
		}
		if v, ok := parseVersion(strings.TrimPrefix(o.Key, prefix+manifestsFolder)); ok {
			versions = append(versions, v)
		}
	}
	return versions, nil
}

// loadManifest returns the latest manifest, or nil if the partition has none, and the latest version of any kind.
func loadManifest(ctx context.Context, store bucket.Store, prefix string) (m *Manifest, latest version, err error) {
	// The manifest that was listed may be replaced before it is read.
	for range 5 {
		var versions []version
		if versions, err = listVersions(ctx, store, prefix); err != nil {
			break
		}
		if len(versions) > 0 {
			latest = versions[len(versions)-1]
		}
		if versions = slices.DeleteFunc(versions, func(v version) bool { return v.serial == 0 }); len(versions) == 0 {
			if err = checkNoObjects(ctx, store, prefix); err == nil {
				break
			}
			continue
		}
		key := prefix + manifestsFolder + versions[len(versions)-1].String()
		var data []byte
		if data, err = bucket.Read(ctx, store, key); err == nil {
			if m, err = decodeManifest(data); err != nil {
				return nil, latest, damaged(key, err)
			}
			m.version = versions[len(versions)-1]
		}
		if !errors.Is(err, bucket.ErrNotFound) {
			break
		}
	}
	return m, latest, err
}

// checkNoObjects tells a lost manifest from a new partition, whose first manifest precedes any object.
func checkNoObjects(ctx context.Context, store bucket.Store, prefix string) error {
	for _, err := range store.List(ctx, prefix+objectsFolder, "") {
		if err == nil {
			err = fmt.Errorf("%s has objects, but its manifest is missing from %s%s", prefix, prefix, manifestsFolder)
		}
		return err
	}
	return nil
}

// fence shuts earlier leaders out, and loads the manifest. This leader writes its fence and then
// lists; an earlier one writes its manifest and then lists. So either this one sees that manifest,
// or that one sees the fence and does not act on it. The caller holds changing.
func (l *Log) fence(ctx context.Context) error {
	if l.stored != nil {
		return nil
	}
	if err := bucket.Write(ctx, l.tier.Store, l.prefix+manifestsFolder+version{epoch: l.epoch}.String(), nil); err != nil {
		return err
	}
	m, latest, err := loadManifest(ctx, l.tier.Store, l.prefix)
	if err != nil {
		return err
	}
	if latest.epoch > l.epoch {
		return ErrFenced
	}
	for serial := l.tier.serial.Load(); serial < latest.serial; serial = l.tier.serial.Load() {
		l.tier.serial.CompareAndSwap(serial, latest.serial)
	}
	if l.stored = m; m == nil {
		l.stored = &Manifest{version: version{epoch: l.epoch}}
	}
	return nil
}

// checkPresent makes sure that the bucket still has the manifest. A folder that is unmounted, or a bucket
// that is emptied, takes writes as before, and they would lead to objects that are not there. After
// the error, the manifest is loaded anew. The caller holds changing.
func (l *Log) checkPresent(ctx context.Context) error {
	versions, err := listVersions(ctx, l.tier.Store, l.prefix)
	switch {
	case err != nil:
		return err
	case len(versions) > 0 && versions[len(versions)-1].epoch > l.epoch:
		return ErrFenced
	case slices.Contains(versions, l.stored.version):
		return nil
	}
	err = fmt.Errorf("%s%s%s has vanished from %s. Check any mount, and that nothing else deletes objects there",
		l.prefix, manifestsFolder, l.stored.version, l.tier.Store.URL())
	l.stored = nil
	l.fitted.Store(false)
	l.tier.spotChecks.miss()
	return err
}

// commit makes m the partition's manifest. After an error it may or may not be, or come to be. The
// caller holds changing.
func (l *Log) commit(ctx context.Context, m *Manifest) error {
	own := version{l.epoch, l.tier.serial.Add(1)}
	// The check keeps out objects that no longer fit, because the topic's settings changed during their upload.
	if err := cmp.Or(l.ctx.Err(), m.check()); err != nil {
		return err
	}
	if err := l.checkPresent(ctx); err != nil {
		return err
	}
	m.Topic, m.LeaderEpoch, m.Written, m.version, l.settled = l.local.Name().Topic, l.epoch, time.Now().UTC(), own, false
	store, folder := l.tier.Store, l.prefix+manifestsFolder
	if err := bucket.Write(ctx, store, folder+own.String(), encode(m)); err != nil {
		return err
	}
	versions, err := listVersions(ctx, store, l.prefix)
	switch i := slices.Index(versions, own); {
	case err != nil:
		return err
	case len(versions) > 0 && versions[len(versions)-1].String() > own.String():
		return ErrFenced
	case i < 0:
		return fmt.Errorf("the bucket does not list %s, which it has just accepted", folder+own.String())
	}
	l.stored, l.settled = m, true
	for _, v := range versions[:len(versions)-1] {
		if store.Delete(ctx, folder+v.String()) != nil {
			break // The next commit tries again.
		}
	}
	return nil
}

// change is apply, for a manifest that open has fitted to the local log.
func (l *Log) change(ctx context.Context, edit func(*Manifest) (changed bool, err error)) error {
	return l.apply(ctx, func(m *Manifest) (bool, error) {
		if !l.fitted.Load() {
			return false, fmt.Errorf("the manifest of %s is yet to be loaded again", l.prefix)
		}
		return edit(m)
	})
}

// apply makes an edit to a copy of the manifest. If the edit reports a change, the copy is
// committed, and only then shown to readers.
func (l *Log) apply(ctx context.Context, edit func(*Manifest) (changed bool, err error)) error {
	if err := l.changing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.changing.Release(1)
	if err := l.fence(ctx); err != nil {
		return err
	}
	m := l.stored.clone()
	changed, err := edit(m)
	if err == nil && changed {
		err = l.commit(ctx, m)
	}
	if err == nil {
		err = l.ctx.Err()
	}
	if err == nil {
		l.manifest.Store(l.stored)
		l.fitted.Store(true)
	}
	return err
}

// Description sums up a partition's log in a bucket.
type Description struct {
	Topic              string
	Start, Next, Bytes int64
	// Written is when the manifest was last replaced.
	Written time.Time
}

// Describe reads a partition's manifest. If nothing was ever uploaded, it returns bucket.ErrNotFound.
func Describe(ctx context.Context, store bucket.Store, at Location) (Description, error) {
	m, _, err := loadManifest(ctx, store, at.prefix())
	if errors.Is(err, bucket.ErrNotFound) {
		return Description{}, errors.New("the manifest keeps changing: " + err.Error()) // It must not pass for an empty partition.
	} else if err != nil {
		return Description{}, err
	}
	if m == nil {
		return Description{}, fmt.Errorf("%s: %w", at.prefix(), bucket.ErrNotFound)
	}
	return Description{m.Topic, m.Start, m.Next, m.Bytes(), m.Written}, nil
}
