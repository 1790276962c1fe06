package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const offsetsTopic = "__consumer_offsets"

// maxUncommitted bounds the partitions with no commit that one list of groups has. With a group
// for each partition of a topic, they would be the square of its size.
const maxUncommitted = 50000

// Groups describes every group or, given an id, that one. A group has a Commit for each partition
// of its topics in the view, in order. unchecked says which groups may be missing, and why.
func (c *Client) Groups(ctx context.Context, view *cluster.View, only string) (groups []status.Group, unchecked []string) {
	answers := askEach(ctx, c, c.brokers(), apikey.InspectGroups, status.Inspector.Groups, func(int32) string { return only })
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		for _, g := range answers[id] {
			if g.Unlisted != "" {
				unchecked = append(unchecked, fmt.Sprintf("some groups of broker %d: %s", id, g.Unlisted))
				continue
			}
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b status.Group) int { return cmp.Compare(a.ID, b.ID) })
	addUncommitted(view, groups, maxUncommitted)
	c.LoadLags(ctx, groups)
	return groups, append(unchecked, silentCoordinators(c.Image(), answers)...)
}

// addUncommitted gives the groups every partition of their topics, until about room have been added.
func addUncommitted(view *cluster.View, groups []status.Group, room int) {
	for i := range groups {
		g := &groups[i]
		if room <= 0 {
			view = new(cluster.View)
			g.Problem = cmp.Or(g.Problem, "the partitions in which it has no commit; its own page has them")
		}
		committed := len(g.Commits)
		g.Commits = everyPartition(view, *g)
		room -= len(g.Commits) - committed
	}
}

// everyPartition adds the partitions where a group has no commit, unless its commits are not all known.
func everyPartition(view *cluster.View, g status.Group) (commits []status.Commit) {
	known := map[cluster.PartitionID]status.Commit{}
	for _, commit := range g.Commits {
		known[cluster.PartitionID{Topic: commit.Topic, Partition: commit.Partition}] = commit
	}
	used := slices.Collect(maps.Keys(known))
	for _, m := range g.Members {
		for topic, partitions := range m.Assigned {
			for _, partition := range partitions {
				if id := (cluster.PartitionID{Topic: topic, Partition: partition}); view.Partition(id) != nil {
					used = append(used, id)
				}
			}
		}
	}
	for _, id := range view.PartitionsOfGroup(used) {
		if commit, found := known[id]; found {
			commits = append(commits, commit)
		} else if g.Problem == "" && g.Type != status.ShareGroup {
			commits = append(commits, status.Commit{Topic: id.Topic, Partition: id.Partition, Offset: status.NoCommit, ConsumerLag: status.UnknownLag()})
		}
	}
	return commits
}

func silentCoordinators(image *metadata.Image, answers map[int32][]status.Group) (unchecked []string) {
	offsets := image.Topic(offsetsTopic)
	if offsets == nil {
		return nil
	}
	silent := map[int32]int{}
	for _, p := range offsets.Partitions() {
		if _, answered := answers[p.Leader]; !answered {
			silent[p.Leader]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(silent)) {
		why := fmt.Sprintf("their coordinator, broker %d, does not answer", id)
		if id == metadata.NoBroker {
			why = "they have no coordinator, since those partitions have no leader"
		}
		unchecked = append(unchecked, fmt.Sprintf("the groups in %d of the %d partitions of %s: %s", silent[id], offsets.NumPartitions(), offsets.Name, why))
	}
	return unchecked
}

// LoadLags asks the leaders how far behind each commit is.
func (c *Client) LoadLags(ctx context.Context, groups []status.Group) {
	image, brokers := c.Image(), c.brokers()
	offsets, commits, leaders := map[int32][]status.PartitionOffset{}, map[int32][]*status.Commit{}, addresses{}
	for _, g := range groups {
		for i := range g.Commits {
			commit := &g.Commits[i]
			t := image.Topic(commit.Topic)
			if p := t.Partition(commit.Partition); p != nil && brokers[p.Leader] != "" {
				offsets[p.Leader] = append(offsets[p.Leader], status.PartitionOffset{PartitionID: status.PartitionID{TopicID: t.ID, Index: commit.Partition}, Offset: commit.Offset})
				commits[p.Leader], leaders[p.Leader] = append(commits[p.Leader], commit), brokers[p.Leader]
			}
		}
	}
	for leader, lags := range askEach(ctx, c, leaders, apikey.InspectPositions, status.Inspector.Lags, func(id int32) []status.PartitionOffset { return offsets[id] }) {
		for i, at := range lags[:min(len(lags), len(commits[leader]))] {
			commit := commits[leader][i]
			if commit.ShareCounts != nil { // Its lag came with it, and leaves out the finished records after its offset.
				if at.Lag, at.Missed = commit.Lag, 0; at.Lag <= 0 {
					at.Seconds = float64(at.Lag)
				}
			}
			commit.ConsumerLag = at
		}
	}
}
