package zookeeper

import (
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// A server drops a connection that sends more than jute.maxbuffer, by default
// just under 1 MiB.
const (
	// usualMulti is how far a multi is filled with ops that need not be together.
	usualMulti = 256 << 10
	// maxMulti bounds those that must.
	maxMulti = 900 << 10
	// opOverhead covers an op's header and its access list.
	opOverhead = 128
)

var errTooLarge = errors.New("a change is too large for one ZooKeeper multi")

// planner turns records into multis. It does no I/O.
type planner struct {
	chroot            string
	controller, epoch int32
	// present holds the znodes that exist, of those that come and go whole:
	// topics, settings and records.
	present map[string]bool
}

// writes is how one change reaches the znodes. Only commit changes what a reader
// makes of them, so the other two may take many multis: prepare makes znodes
// that no assignment names yet, and cleanup removes those that none names now.
type writes struct{ prepare, commit, cleanup []op }

// plan returns the multis that take the znodes from an image to the one that the
// records lead to, and that image. A group that does not fit one multi is cut
// between the controller's decisions, any prefix of which is valid.
func (p *planner) plan(image *metadata.Image, records []metadata.Record) ([][]op, *metadata.Image, error) {
	next, delta := image.Apply(records)
	reused := slices.ContainsFunc(delta.DeletedTopics, func(t *metadata.Topic) bool { return next.Topic(t.Name) != nil })
	if w := p.writes(image, next, delta, records); !reused && p.size(w.commit...) <= maxMulti {
		return p.pack(p.resolve(w.prepare), p.resolve(w.commit), p.resolve(w.cleanup)), next, nil
	}
	cut := splitPoint(records)
	if cut == 0 {
		return nil, nil, errTooLarge
	}
	first, image, err := p.plan(image, records[:cut])
	if err != nil {
		return nil, nil, err
	}
	rest, image, err := p.plan(image, records[cut:])
	return append(first, rest...), image, err
}

// splitPoint returns where to cut the records, or 0 if they are one decision.
func splitPoint(records []metadata.Record) int {
	for offset := range len(records) {
		for _, cut := range []int{len(records)/2 + offset, len(records)/2 - offset} {
			if cut > 0 && cut < len(records) && !inseparable(records[cut-1], records[cut]) {
				return cut
			}
		}
	}
	return 0
}

// inseparable reports whether two neighbours may be parts of one decision.
func inseparable(first, second metadata.Record) bool {
	switch first := first.(type) {
	case *metadata.ClusterRecord, *metadata.FeatureRecord, *metadata.TopicRecord:
		return true
	case *metadata.RemoveTopicRecord:
		_, ok := second.(*metadata.DeletedTopicRecord)
		return ok
	case *metadata.CredentialRecord:
		c, ok := second.(*metadata.CredentialRecord)
		return ok && c.User == first.User
	case *metadata.ConfigRecord:
		p, ok := second.(*metadata.PartitionRecord)
		return ok && p.PartitionEpoch == 0 && p.Index == 0
	case *metadata.PartitionRecord:
		p, ok := second.(*metadata.PartitionRecord)
		return ok && p.PartitionEpoch == 0 && p.TopicID == first.TopicID
	}
	return false
}

// put and drop are for the znodes that planner.present tracks.
func put(path string, data []byte) op { return op{set, path, data, anyVersion} }
func drop(path string) op             { return op{remove, path, nil, anyVersion} }

func (p *planner) writes(old, next *metadata.Image, delta *metadata.Delta, records []metadata.Record) (w writes) {
	for _, t := range delta.DeletedTopics {
		w.deleteTopic(t)
	}
	reassigned := map[*metadata.Topic]bool{}
	for _, c := range delta.Partitions {
		if c.Old == nil && c.Index == 0 {
			w.prepare = append(w.prepare, put(topicPath(c.Topic.Name), encode(describeTopic(nil))), op{verb: create, path: partitionsPath(c.Topic.Name)})
			w.configure(metadata.TopicResource(c.Topic.Name), next)
		}
		if !reassigned[c.Topic] && !sameAssignment(c.Old, c.New) {
			reassigned[c.Topic] = true
			w.commit = append(w.commit, put(topicPath(c.Topic.Name), encode(describeTopic(c.Topic))))
		}
		w.changeState(c, encode(describeState(c.New, p.epoch)))
	}
	for _, t := range delta.TopicConfigs {
		if !maps.Equal(t.Config, old.TopicByID(t.ID).Config) {
			w.configure(metadata.TopicResource(t.Name), next)
		}
	}
	if next.Level() > max(old.Level(), metadata.Level1) {
		// A release that lacks the level then stops before it registers or claims /controller.
		w.commit = append(w.commit, op{set, ownPath, encode(markDocument{Version: int(next.Level())}), anyVersion})
	}
	if next.NextProducerID != old.NextProducerID {
		w.commit = append(w.commit, put(producerIDsPath, encode(describeProducerIDs(old.NextProducerID, next.NextProducerID, p.controller))))
	}
	for _, record := range records {
		w.keep(record, next)
	}
	return w
}

func sameAssignment(old, next *metadata.Partition) bool {
	return old != nil && slices.Equal(old.Replicas, next.Replicas) && slices.Equal(old.Adding, next.Adding) && slices.Equal(old.Removing, next.Removing)
}

func (w *writes) configure(r metadata.Resource, image *metadata.Image) {
	w.commit = append(w.commit, put(configPath(r), encode(describeConfig(image.Config(r)))))
}

func (w *writes) deleteTopic(t *metadata.Topic) {
	w.commit = append(w.commit, put(topicPath(t.Name), encode(describeTopic(nil))), drop(configPath(metadata.TopicResource(t.Name))))
	for index := range t.NumPartitions() {
		w.cleanup = append(w.cleanup, drop(statePath(t.Name, index)), drop(partitionPath(t.Name, index)))
	}
	w.cleanup = append(w.cleanup, drop(partitionsPath(t.Name)), drop(topicPath(t.Name)))
}

// changeState writes a state once for each partition epoch that it advances by,
// since the znode's version is that epoch.
func (w *writes) changeState(c metadata.PartitionChange, state []byte) {
	path, version := statePath(c.Topic.Name, c.Index), int32(0)
	if c.Old != nil {
		version = c.Old.PartitionEpoch
	} else {
		w.prepare = append(w.prepare, op{verb: create, path: partitionPath(c.Topic.Name, c.Index)}, op{verb: create, path: path, data: state})
	}
	for ; version < c.New.PartitionEpoch; version++ {
		w.commit = append(w.commit, op{set, path, state, version})
	}
}

// keep stores a record that is not about a topic.
func (w *writes) keep(record metadata.Record, next *metadata.Image) {
	config, isConfig := record.(*metadata.ConfigRecord)
	switch path, ends := recordPath(record); {
	case ends:
		w.commit = append(w.commit, drop(path))
	case path != "":
		w.commit = append(w.commit, put(path, metadata.Encode([]metadata.Record{record}, next.Level())))
	case isConfig && config.Resource != metadata.TopicResource(config.Resource.Name):
		w.configure(config.Resource, next)
	}
}

// resolve makes each put a create or a set, and leaves out needless drops.
func (p *planner) resolve(ops []op) []op {
	var resolved []op
	for _, o := range ops {
		if tracked(o.path) {
			existed := p.present[o.path]
			if o.verb == remove {
				if delete(p.present, o.path); !existed {
					continue
				}
			} else if p.present[o.path] = true; !existed {
				o.verb = create
			}
		}
		resolved = append(resolved, o)
	}
	return resolved
}

func tracked(znode string) bool {
	return slices.Contains([]string{topicsPath, topicConfigsPath, brokerConfigsPath, recordsPath}, path.Dir(znode))
}

func (p *planner) size(ops ...op) (bytes int) {
	for _, o := range ops {
		bytes += opOverhead + len(p.chroot) + len(o.path) + len(o.data)
	}
	return bytes
}

// pack fills multis in order, and keeps together in one of them. It returns one
// at least.
func (p *planner) pack(before, together, after []op) [][]op {
	multis, filled := [][]op{nil}, 0
	add := func(ops ...op) {
		if filled > 0 && filled+p.size(ops...) > usualMulti {
			multis, filled = append(multis, nil), 0
		}
		multis[len(multis)-1], filled = append(multis[len(multis)-1], ops...), filled+p.size(ops...)
	}
	for _, o := range before {
		add(o)
	}
	add(together...)
	for _, o := range after {
		add(o)
	}
	return multis
}
