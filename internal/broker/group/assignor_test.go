package group

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestMain(m *testing.M) { testutil.SeededMain(m) }

func drawTopics(t *rapid.T) (topics []topic, all []int) {
	for i, n := range rapid.SliceOfN(rapid.Int32Range(1, 12), 1, 5).Draw(t, "sizes") {
		topics, all = append(topics, topic{id: [16]byte{byte(i)}, partitions: n}), append(all, i)
	}
	return topics, all
}

func TestEverySubscribedPartitionGoesToOneSubscriber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, all := drawTopics(t)
		subscribers := make([]subscriber, rapid.IntRange(1, 6).Draw(t, "members"))
		for round, assign := range []func([]topic, []subscriber) []assignment{assignUniformly, assignRanges, assignUniformly} {
			for i := range subscribers {
				subscribers[i].topics = slices.DeleteFunc(slices.Clone(all), func(int) bool { return rapid.Bool().Draw(t, "skip") })
			}
			result := assign(topics, subscribers)
			for k, readers := range readersOf(topics, subscribers) {
				for index := range topics[k].partitions {
					var owners []int
					for i, a := range result {
						if a.has(partition{topics[k].id, index}) {
							owners = append(owners, i)
						}
					}
					if len(owners) != min(len(readers), 1) || len(owners) == 1 && !slices.Contains(readers, owners[0]) {
						t.Fatalf("partition %d of topic %d has owners %v and readers %v", index, k, owners, readers)
					}
					for _, reader := range readers {
						if round != 1 && len(result[owners[0]]) > len(result[reader])+1 {
							t.Fatalf("member %d could hand a partition to the lighter %d", owners[0], reader)
						}
					}
				}
			}
			for i := range subscribers {
				subscribers[i].previous = result[i]
			}
		}
	})
}

func TestUniformAssignorMovesOnlyWhatItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, all := drawTopics(t)
		var subscribers []subscriber
		for _, joins := range rapid.SliceOfN(rapid.Bool(), 1, 12).Draw(t, "joins") {
			if joins = joins || len(subscribers) < 2; joins {
				subscribers = append(subscribers, subscriber{topics: all})
			} else {
				subscribers = subscribers[1:]
			}
			for i, next := range assignUniformly(topics, subscribers) {
				previous := subscribers[i].previous
				if previous != nil && (joins && !next.within(previous) || !joins && !previous.within(next)) {
					t.Fatalf("member %d went from %v to %v", i, previous, next)
				}
				subscribers[i].previous = next
			}
		}
	})
}

func TestRangesKeepEqualPartitionsTogether(t *testing.T) {
	topics := []topic{{id: [16]byte{1}, partitions: 5}, {id: [16]byte{2}, partitions: 5}}
	var got string
	for _, a := range assignRanges(topics, slices.Repeat([]subscriber{{topics: []int{0, 1}}}, 3)) {
		got += fmt.Sprint(a.byTopic()[0].indexes, a.byTopic()[1].indexes, ";")
	}
	equal(t, "ranges", got, "[0 1] [0 1];[2 3] [2 3];[4] [4];")
}
