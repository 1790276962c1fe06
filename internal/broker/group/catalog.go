package group

import (
	"iter"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// imageCatalog is the catalog of a metadata image.
type imageCatalog struct {
	image *metadata.Image
	rev   uint64
}

// next keeps the revision through elections and changes of ISR, which are
// frequent and do not concern groups. ACLs decide what a pattern matches.
func (c *imageCatalog) next(image *metadata.Image, delta *metadata.Delta) *imageCatalog {
	added := func(p metadata.PartitionChange) bool { return p.Old == nil }
	if len(delta.DeletedTopics) > 0 || delta.ACLs || slices.ContainsFunc(delta.Partitions, added) {
		return &imageCatalog{image, c.rev + 1}
	}
	return &imageCatalog{image, c.rev}
}

func (c *imageCatalog) revision() uint64                 { return c.rev }
func (c *imageCatalog) byName(name string) (topic, bool) { return summarize(c.image.Topic(name)) }
func (c *imageCatalog) byID(id [16]byte) (topic, bool)   { return summarize(c.image.TopicByID(id)) }

func (c *imageCatalog) all() iter.Seq[topic] {
	return func(yield func(topic) bool) {
		for t := range c.image.Topics() {
			if summary, _ := summarize(t); !yield(summary) {
				return
			}
		}
	}
}

func summarize(t *metadata.Topic) (topic, bool) {
	if t == nil {
		return topic{}, false
	}
	return topic{id: t.ID, name: t.Name, partitions: t.NumPartitions()}, true
}
