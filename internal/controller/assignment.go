package controller

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// place chooses the replicas of count new partitions of a topic.
func (d *decision) place(existing [][]int32, count, factor int) ([][]int32, error) {
	image := d.image()
	var brokers []placement.Broker
	anyActive := false
	for b := range image.Brokers() {
		if !cordoned(image, b) {
			brokers = append(brokers, placement.Broker{ID: b.ID, Rack: b.Rack, Down: !b.Active()})
			anyActive = anyActive || b.Active()
		}
	}
	const unable = "Unable to replicate the partition %d time(s): "
	if !anyActive {
		return nil, errcode.New(kerr.InvalidReplicationFactor, unable+"All brokers are currently fenced, or have all their log directories cordoned.", factor)
	}
	if factor > len(brokers) {
		return nil, errcode.New(kerr.InvalidReplicationFactor,
			unable+"The target replication factor of %d cannot be reached because only %d broker(s) are registered or some brokers have all their log directories cordoned.",
			factor, factor, len(brokers))
	}
	return placement.Place(brokers, image, existing, count, factor), nil
}

func cordonedDirs(image *metadata.Image, broker int32) []string {
	return config.SplitList(brokerSetting(image, broker, metadata.CordonedDirsKey))
}

// cordoned reports whether a broker takes no new replicas in any directory.
func cordoned(image *metadata.Image, b *metadata.Broker) bool {
	dirs := cordonedDirs(image, b.ID)
	if slices.Contains(dirs, "*") {
		return true
	}
	for dir := range b.Directories {
		if !config.Cordons(dirs, dir) {
			return false
		}
	}
	return len(b.Directories) > 0
}

// checkAssignment checks replicas that a user chose, for a partition that has the current ones.
func checkAssignment(image *metadata.Image, replicas, current []int32) error {
	if len(replicas) == 0 {
		return errcode.New(kerr.InvalidReplicaAssignment, "The manual partition assignment includes an empty replica list.")
	}
	for _, id := range replicas {
		if b := image.Broker(id); b == nil {
			return errcode.New(kerr.InvalidReplicaAssignment, "The manual partition assignment includes broker %d, but no such broker is registered.", id)
		} else if cordoned(image, b) && !slices.Contains(current, id) {
			return errcode.New(kerr.InvalidReplicaAssignment, "The manual partition assignment includes broker %d, but all its log directories are cordoned.", id)
		}
	}
	if id, ok := repeated(replicas); ok {
		return errcode.New(kerr.InvalidReplicaAssignment, "The manual partition assignment includes the broker %d more than once.", id)
	}
	return nil
}

// checkNewAssignments checks a user's replicas for new partitions, from index first on.
func checkNewAssignments(image *metadata.Image, assignments [][]int32, first, factor int) error {
	for i, replicas := range assignments {
		if err := checkAssignment(image, replicas, nil); err != nil {
			return err
		}
		if len(replicas) != factor {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"The manual partition assignment includes a partition with %d replica(s), but this is not consistent with previous partitions, which have %d replica(s).", len(replicas), factor)
		}
		if !slices.ContainsFunc(replicas, func(id int32) bool { return image.Broker(id).Active() }) {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"All brokers specified in the manual partition assignment for partition %d are fenced or in controlled shutdown.", first+i)
		}
	}
	return nil
}

// newPartitions returns the records of partitions from index first on. Each
// assignment has an active broker.
func newPartitions(image *metadata.Image, topicID [16]byte, first int32, assignments [][]int32) []metadata.Record {
	// The garbage collector runs while a large topic is committed, and marks two arrays faster than all their parts.
	partitions, ids := make([]metadata.PartitionRecord, len(assignments)), slices.Concat(assignments...)
	records := make([]metadata.Record, len(assignments))
	down := func(id int32) bool { return !image.Broker(id).Active() }
	for i, assigned := range assignments {
		replicas := slices.Clip(ids[:len(assigned)])
		ids = ids[len(assigned):]
		isr := replicas
		if slices.ContainsFunc(replicas, down) {
			isr = slices.DeleteFunc(slices.Clone(replicas), down)
		}
		partitions[i] = metadata.PartitionRecord{
			PartitionID: metadata.PartitionID{TopicID: topicID, Index: first + int32(i)},
			Partition:   metadata.Partition{Replicas: replicas, ISR: isr, Leader: isr[0], LossEpoch: -1},
		}
		records[i] = &partitions[i]
	}
	return records
}

const (
	// maxTopicReplicas bounds one topic, whose creation is a single atomic group.
	maxTopicReplicas = 300_000
	// maxFolderName is the longest name that common file systems allow.
	maxFolderName = 255
)

// partitionBudget is how many more partitions one request may create.
type partitionBudget struct{ request, cluster int }

func (d *decision) partitionBudget() *partitionBudget {
	return &partitionBudget{d.config.Network.MaxRequestPartitions, d.config.Topics.MaxPartitions - d.image().NumPartitions()}
}

// check judges count more partitions, which bring a topic to total.
func (b *partitionBudget) check(topic string, count, total, factor int) error {
	switch {
	case count > b.request:
		return errcode.New(kerr.PolicyViolation, "Excessively large number of partitions per request: it has room for %d more, not %d.", b.request, count)
	case count > b.cluster:
		return errcode.New(kerr.PolicyViolation,
			"The cluster has room for %d more partitions, not %d. Delete topics, or raise tidemark.max.partitions on the controllers.", max(0, b.cluster), count)
	case total*factor > maxTopicReplicas:
		return errcode.New(kerr.PolicyViolation, "A topic can have at most %d replicas, not %d partitions of %d.", maxTopicReplicas, total, factor)
	case len(topic+"-"+strconv.Itoa(total-1)) > maxFolderName:
		return errcode.New(kerr.InvalidPartitions,
			"The folder of partition %d would have a name of over %d characters. Use a shorter topic name, or fewer partitions.", total-1, maxFolderName)
	}
	return nil
}

func (b *partitionBudget) spend(count int) { b.request, b.cluster = b.request-count, b.cluster-count }
