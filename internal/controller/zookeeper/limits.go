package zookeeper

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	// maxAssignment leaves room in a multi for the topic's settings, and for a
	// move that the controller starts unasked.
	maxAssignment = 600 << 10
	maxRecord     = 128 << 10
)

// Admit refuses records that would need a larger znode than ZooKeeper takes,
// or that anybody could read there.
func (t *term) Admit(image *metadata.Image, group []metadata.Record) error {
	measured := map[[16]byte]bool{}
	for _, record := range group {
		if r, ok := record.(*metadata.CredentialRecord); ok {
			if err := t.admitCredential(r); err != nil {
				return err
			}
		}
		switch r := record.(type) {
		case *metadata.PartitionRecord:
			topic := image.TopicByID(r.TopicID)
			if grows := r.PartitionEpoch == 0 || len(r.Adding) > 0; topic == nil || !grows || measured[topic.ID] {
				continue
			}
			if measured[topic.ID] = true; assignmentSize(topic) > maxAssignment {
				return errcode.New(kerr.PolicyViolation,
					"The assignment of topic %s would not fit in a znode: use fewer partitions, move fewer at once, or use the Raft controller.", topic.Name)
			}
		case *metadata.ConfigRecord:
			if len(encode(r.Config)) > maxRecord {
				return errcode.New(kerr.PolicyViolation, "The settings would not fit in a znode: keep them under %d bytes.", maxRecord)
			}
		default:
			if len(metadata.Encode([]metadata.Record{r}, image.Level())) > maxRecord {
				return errcode.New(kerr.PolicyViolation, "The change would not fit in a znode: keep it under %d bytes.", maxRecord)
			}
		}
	}
	return nil
}

// assignmentSize is about the length of a topicDocument, and far cheaper.
func assignmentSize(t *metadata.Topic) (bytes int) {
	var scratch [12]byte
	digits := func(n int32) int { return len(strconv.AppendInt(scratch[:0], int64(n), 10)) }
	for index, p := range t.Partitions() {
		for _, ids := range [...][]int32{p.Replicas, p.Adding, p.Removing} {
			if len(ids) > 0 {
				bytes += len(`"":[]`) + digits(index)
			}
			for _, id := range ids {
				bytes += digits(id) + len(",")
			}
		}
	}
	return bytes
}
