package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// source is what a loader needs of a session.
type source interface {
	get(ctx context.Context, path string) (znode, error)
	children(ctx context.Context, path string) ([]string, error)
	annotate(path string, err error) error
}

// loader reads the metadata from znodes that no controller is writing.
//
// It never skips what it cannot read: brokers would take a missing topic for a
// deleted one, and missing settings for the default retention.
type loader struct {
	source
	logger *slog.Logger
	// validate judges settings, which an operator may have written.
	validate func(metadata.Resource, map[string]string) error
	// committed, if not nil, is known to be the last metadata that was committed.
	// With it, write repairs a znode that has been overwritten with invalid data.
	committed *metadata.Image
	write     func(context.Context, ...op) error

	mu        sync.Mutex
	present   map[string]bool // For a planner.
	leftovers []string        // Trees that an unfinished change has left.
}

func (l *loader) load(ctx context.Context, clusterID string) (*metadata.Image, error) {
	l.present = map[string]bool{}
	ids, _, err := read[producerIDsDocument](ctx, l, producerIDsPath, func(m *metadata.Image) any {
		return describeProducerIDs(m.NextProducerID, m.NextProducerID, metadata.NoBroker)
	})
	if err != nil {
		return nil, err
	}
	records := []metadata.Record{&metadata.ClusterRecord{ID: clusterID}, &metadata.ProducerIDsRecord{Next: *ids.End + 1}}
	for _, part := range []struct {
		parent string
		read   func(ctx context.Context, name string) ([]metadata.Record, error)
	}{{recordsPath, l.record}, {brokerConfigsPath, l.brokerConfig}, {topicConfigsPath, nil}, {topicsPath, l.topic}} {
		names, err := l.children(ctx, part.parent)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			l.present[part.parent+"/"+name] = true
		}
		if part.read == nil {
			continue // Each topic reads its own.
		}
		found, err := inParallel(ctx, len(names), func(ctx context.Context, i int) ([]metadata.Record, error) { return part.read(ctx, names[i]) })
		if err != nil {
			return nil, err
		}
		records = append(records, slices.Concat(found...)...)
	}
	image, _ := metadata.Empty().Apply(records)
	for _, record := range records {
		if t, ok := record.(*metadata.TopicRecord); ok && image.Topic(t.Name) == nil {
			return nil, l.annotate(topicPath(t.Name), errors.New("another topic has its topic_id"))
		}
	}
	// Only from level 2 on can a controller have left the min ISR out.
	cluster := metadata.ClusterResource()
	if path := configPath(cluster); l.present[path] && image.Level() < metadata.Level2 && metadata.MinISRIn(image.Config(cluster)) == 0 {
		return nil, l.annotate(path, errors.New("it lacks "+metadata.MinISRKey))
	}
	return image, nil
}

// read returns the document in a znode, and the znode's version. Committed gives
// what the znode should hold by an image, or nil.
func read[D document](ctx context.Context, l *loader, path string, committed func(*metadata.Image) any) (d D, version int32, err error) {
	z, err := l.get(ctx, path)
	if err != nil {
		return d, 0, err
	}
	if !z.exists() {
		return d, 0, l.annotate(path, errors.New("it is missing"))
	}
	if d, err = decode[D](z.data); err == nil {
		return d, z.Version, nil
	}
	if err = l.annotate(path, err); l.committed == nil || committed(l.committed) == nil {
		return d, 0, err
	}
	data := encode(committed(l.committed))
	d, invalid := decode[D](data)
	return d, z.Version + 1, cmp.Or(invalid, l.restore(ctx, op{set, path, data, z.Version}, err))
}

func (l *loader) restore(ctx context.Context, repair op, why error) error {
	l.logger.Error("A znode holds nonsense, and is restored from this broker's copy of the metadata.", event.Controller.Attr(), "error", why)
	return l.write(ctx, repair)
}

func (l *loader) ignore(path, why string) {
	l.logger.Warn("A znode is ignored.", "error", l.annotate(path, errors.New(why)))
}

func (l *loader) addLeftover(leftovers string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leftovers = append(l.leftovers, leftovers)
}

func (l *loader) record(ctx context.Context, name string) ([]metadata.Record, error) {
	path := recordsPath + "/" + name
	z, err := l.get(ctx, path)
	if err != nil {
		return nil, err
	}
	records, err := metadata.Decode(z.data)
	if err != nil {
		return nil, l.annotate(path, err)
	}
	if len(records) == 1 {
		if home, _ := recordPath(records[0]); home == path {
			return records, nil
		}
	}
	return nil, l.annotate(path, errors.New("it does not hold the record that it is named for"))
}

func (l *loader) brokerConfig(ctx context.Context, name string) ([]metadata.Record, error) {
	resource, ok := brokerResource(name)
	if !ok {
		l.ignore(brokerConfigsPath+"/"+name, "its name is no broker's id")
		return nil, nil
	}
	return l.config(ctx, resource)
}

func (l *loader) config(ctx context.Context, r metadata.Resource) ([]metadata.Record, error) {
	path := configPath(r)
	if !l.present[path] {
		return nil, nil
	}
	d, version, err := read[configDocument](ctx, l, path, func(m *metadata.Image) any { return describeConfig(m.Config(r)) })
	// Brokers would use the default in place of a value that they cannot parse.
	// What was committed stands, though: a newer release may have vetted it.
	if err == nil && (l.committed == nil || !maps.Equal(d.Config, l.committed.Config(r))) {
		err = l.validate(r, d.Config)
		if l.committed != nil {
			err = cmp.Or(err, controller.CheckKeepsMinISR(l.committed, r, d.Config))
		}
		if err = l.annotate(path, err); err != nil && l.committed != nil {
			d = describeConfig(l.committed.Config(r))
			err = l.restore(ctx, op{set, path, encode(d), version}, err)
		}
	}
	if err != nil || len(d.Config) == 0 {
		return nil, err
	}
	return []metadata.Record{&metadata.ConfigRecord{Resource: r, Config: d.Config}}, nil
}

func (l *loader) topic(ctx context.Context, name string) ([]metadata.Record, error) {
	d, ok, err := l.assignment(ctx, name)
	if !ok {
		return nil, err
	}
	id, _ := metadata.ParseID(d.ID)
	config, err := l.config(ctx, metadata.TopicResource(name))
	if err != nil {
		return nil, err
	}
	indexes, err := l.children(ctx, partitionsPath(name))
	if err != nil {
		return nil, err
	}
	for _, text := range indexes {
		if index, ok := number(text); !ok || int(index) >= len(d.Partitions) {
			l.addLeftover(partitionsPath(name) + "/" + text)
		}
	}
	partitions, err := inParallel(ctx, len(d.Partitions), func(ctx context.Context, i int) (metadata.Record, error) {
		return l.partition(ctx, name, d, metadata.PartitionID{TopicID: id, Index: int32(i)})
	})
	return slices.Concat([]metadata.Record{&metadata.TopicRecord{Name: name, ID: id}}, config, partitions), err
}

// assignment reads a child of topicsPath, and reports whether it is a topic.
func (l *loader) assignment(ctx context.Context, name string) (d topicDocument, ok bool, err error) {
	path := topicPath(name)
	z, err := l.get(ctx, path)
	if err != nil || !z.exists() {
		return d, false, err
	}
	if d, err = decode[topicDocument](z.data); err != nil || !d.Unfinished {
		// Whatever never had partitions was never a topic.
		if z.Cversion == 0 || metadata.CheckTopicName(name) != nil {
			l.ignore(path, "no controller made it; topics are created through a broker")
			return d, false, nil
		}
	}
	if err != nil {
		d, _, err = read[topicDocument](ctx, l, path, func(m *metadata.Image) any {
			if t := m.Topic(name); t != nil {
				return describeTopic(t)
			}
			return nil
		})
	}
	if err == nil && d.Unfinished {
		l.addLeftover(path)
	}
	return d, err == nil && !d.Unfinished, err
}

func (l *loader) partition(ctx context.Context, topic string, assignment topicDocument, id metadata.PartitionID) (metadata.Record, error) {
	path := statePath(topic, id.Index)
	d, version, err := read[stateDocument](ctx, l, path, func(m *metadata.Image) any {
		if p := m.Partition(id); p != nil {
			return describeState(p, int32(m.Position.ControllerEpoch))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p, err := d.partition(assignment, id.Index, version)
	return &metadata.PartitionRecord{PartitionID: id, Partition: p}, l.annotate(path, err)
}
