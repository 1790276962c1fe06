package controller

import (
	"iter"
	"slices"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// clusterLoad is what the brokers said of themselves in one round.
type clusterLoad struct {
	partitions map[metadata.PartitionID]partitionLoad
	// space has the brokers that answered, with all that is being copied to them taken off.
	space map[int32]placement.Space
	// leaving is the bytes that each will drop when the moves under way end.
	leaving map[int32]int64
	// silent are the active brokers that did not answer.
	silent []int32
}

// partitionLoad is the size of the largest replica, and the clients' bytes per second.
type partitionLoad struct{ bytes, in, out int64 }

func newClusterLoad(image *metadata.Image, answers map[int32]status.Summary) clusterLoad {
	l := clusterLoad{partitions: map[metadata.PartitionID]partitionLoad{}, space: map[int32]placement.Space{}, leaving: map[int32]int64{}}
	for b := range image.Brokers() {
		if answer, answered := answers[b.ID]; answered {
			l.add(image, b.ID, answer)
		} else if b.Active() {
			l.silent = append(l.silent, b.ID)
		}
	}
	for id, p := range allPartitions(image) {
		for _, b := range p.Adding {
			l.reserve(b, l.partitions[id].bytes)
		}
		for _, b := range p.Removing {
			l.leaving[b] += l.partitions[id].bytes
		}
	}
	return l
}

func (l *clusterLoad) add(image *metadata.Image, broker int32, answer status.Summary) {
	var space placement.Space
	cordoned := cordonedDirs(image, broker)
	for _, dir := range answer.Dirs {
		if dir.Problem == "" && !config.Cordons(cordoned, dir.Path) {
			space = space.Plus(placement.Space{Total: dir.Total, Free: dir.Free})
		}
	}
	for _, replica := range answer.Loads {
		t := image.Topic(replica.Topic)
		p := t.Partition(replica.Partition)
		if p == nil {
			continue
		}
		id := metadata.PartitionID{TopicID: t.ID, Index: replica.Partition}
		sum := l.partitions[id]
		l.partitions[id] = partitionLoad{max(sum.bytes, replica.Bytes), sum.in + replica.Rate.BytesIn, sum.out + replica.Rate.BytesOut}
		if slices.Contains(p.Adding, broker) {
			space = space.With(-replica.Bytes) // Its whole size is reserved instead.
		}
	}
	l.space[broker] = space
}

func (l *clusterLoad) reserve(broker int32, bytes int64) {
	if space, known := l.space[broker]; known {
		l.space[broker] = space.With(bytes)
	}
}

// fits reports whether each of the brokers has room for a copy of the partition.
func (l *clusterLoad) fits(id metadata.PartitionID, brokers []int32) bool {
	return !slices.ContainsFunc(brokers, func(b int32) bool { return !l.space[b].Fits(l.partitions[id].bytes) })
}

// spaceAfterMoves returns a broker's once the moves under way have ended.
func (l *clusterLoad) spaceAfterMoves(broker int32) placement.Space {
	return l.space[broker].With(-l.leaving[broker])
}

// averageTraffic is a partition's moving average, in bytes per second.
type averageTraffic struct{ in, out float64 }

// averaged returns the averages that follow from the old ones and this round's samples.
func (l *clusterLoad) averaged(old map[metadata.PartitionID]averageTraffic, weight float64) map[metadata.PartitionID]averageTraffic {
	averages := make(map[metadata.PartitionID]averageTraffic, len(l.partitions))
	for id, load := range l.partitions {
		was := old[id]
		averages[id] = averageTraffic{was.in + weight*(float64(load.in)-was.in), was.out + weight*(float64(load.out)-was.out)}
	}
	return averages
}

func allPartitions(image *metadata.Image) iter.Seq2[metadata.PartitionID, *metadata.Partition] {
	return func(yield func(metadata.PartitionID, *metadata.Partition) bool) {
		for t := range image.Topics() {
			for index, p := range t.Partitions() {
				if !yield(metadata.PartitionID{TopicID: t.ID, Index: index}, p) {
					return
				}
			}
		}
	}
}
