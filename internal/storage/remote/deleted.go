package remote

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// deletion is the content of the object that marks a topic as deleted.
type deletion struct {
	Time time.Time `json:"time"`
	// Term is the id of a controller term, in hex. It tells clusters with one cluster id apart.
	Term string `json:"term"`
}

func deletionKey(cluster string, id [16]byte) string {
	return fmt.Sprintf("%s%x.json", deletedPrefix(cluster), id)
}

func parseID(text string) (id [16]byte, ok bool) {
	raw, err := hex.DecodeString(text)
	return id, err == nil && len(raw) == len(id) && copy(id[:], raw) > 0
}

// deletedTopics returns when each topic that this cluster has marked was deleted.
func deletedTopics(ctx context.Context, store bucket.Store, topics Topics) (map[[16]byte]time.Time, error) {
	deleted, cluster := map[[16]byte]time.Time{}, topics.Cluster
	for o, err := range store.List(ctx, deletedPrefix(cluster), "") {
		if err != nil {
			return nil, err
		}
		id, ok := parseID(strings.TrimSuffix(strings.TrimPrefix(o.Key, deletedPrefix(cluster)), ".json"))
		if !ok {
			continue
		}
		data, err := bucket.Read(ctx, store, o.Key)
		if err != nil {
			return nil, err
		}
		var d deletion
		if decode(data, &d) != nil {
			continue // A damaged mark is written again, which only keeps the topic longer.
		}
		if term, _ := parseID(d.Term); topics.Exists(id) || topics.WasDeleted(id) || slices.Contains(topics.Terms, term) {
			deleted[id] = d.Time
		}
	}
	return deleted, nil
}

// Topics is what the cluster's metadata says of its topics.
type Topics struct {
	Cluster string
	// Terms are the ids of its latest controller terms, oldest first.
	Terms  [][16]byte
	Exists func(id [16]byte) bool
	// WasDeleted must rest on a committed record. The objects of a topic that is merely unknown are left alone.
	WasDeleted func(id [16]byte) bool
	// RestoredFrom returns the partitions of the topics that may have been restored from one, and whether any still is being.
	RestoredFrom func(id [16]byte) (partitions []Location, adopting bool)
}

// CleanDeleted marks the topics that have been deleted, and deletes the objects of those whose time
// is up. One broker calls it now and then; two at once do no harm.
func (t *Tier) CleanDeleted(ctx context.Context, topics Topics) error {
	deleted, err := deletedTopics(ctx, t.Store, topics)
	if err != nil {
		return err
	}
	folders, err := t.Store.Folders(ctx, topicsPrefix(topics.Cluster))
	if err != nil {
		return err
	}
	for _, folder := range folders {
		id, ok := parseID(strings.TrimSuffix(folder, "/"))
		if _, marked := deleted[id]; ok && !marked && !topics.Exists(id) && topics.WasDeleted(id) {
			if err := t.markDeleted(ctx, topics, id); err != nil {
				return err
			}
		}
	}
	for id, at := range deleted {
		if topics.Exists(id) {
			err = t.Store.Delete(ctx, deletionKey(topics.Cluster, id)) // The metadata was taken back to before the deletion.
		} else if time.Since(at) >= t.Config().DeletedRetention {
			err = t.deleteTopic(ctx, topics, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// markDeleted marks a topic that has any object. A store may list a folder that has none.
func (t *Tier) markDeleted(ctx context.Context, topics Topics, id [16]byte) error {
	mark := deletion{Time: time.Now().UTC()}
	if n := len(topics.Terms); n > 0 {
		mark.Term = hex.EncodeToString(topics.Terms[n-1][:])
	}
	for _, err := range t.Store.List(ctx, topicPrefix(topics.Cluster, id), "") {
		if err != nil {
			return err
		}
		return bucket.Write(ctx, t.Store, deletionKey(topics.Cluster, id), encode(mark))
	}
	return nil
}

// deleteTopic deletes a topic's objects, unless a restored topic has yet to copy them.
func (t *Tier) deleteTopic(ctx context.Context, topics Topics, id [16]byte) error {
	prefix := topicPrefix(topics.Cluster, id)
	restored, adopting := topics.RestoredFrom(id)
	if adopting {
		return nil
	}
	for _, at := range restored {
		m, _, err := loadManifest(ctx, t.Store, at.prefix())
		if err != nil || m != nil && slices.ContainsFunc(m.Sources, func(source string) bool { return strings.HasPrefix(source, prefix) }) {
			return err
		}
	}
	for o, err := range t.Store.List(ctx, prefix, "") {
		if err == nil {
			err = t.Store.Delete(ctx, o.Key)
		}
		if err != nil {
			return err
		}
	}
	t.Logger.Info(fmt.Sprintf("The objects under %s have been deleted, as their topic was deleted more than %v ago.", prefix, t.Config().DeletedRetention))
	return t.Store.Delete(ctx, deletionKey(topics.Cluster, id))
}
