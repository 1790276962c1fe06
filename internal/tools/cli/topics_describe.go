package cli

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// partitionFilter narrows a description to partitions in trouble, or to the
// headings of topics with settings of their own.
type partitionFilter struct {
	underReplicated, underMinISR, atMinISR, unavailable, overrides bool
}

const filterFlags = "under-replicated-partitions under-min-isr-partitions at-min-isr-partitions unavailable-partitions topics-with-overrides"

func (f *partitionFilter) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&f.underReplicated, "under-replicated-partitions", false, "show only partitions with a replica out of sync")
	flags.BoolVar(&f.underMinISR, "under-min-isr-partitions", false, "show only partitions with fewer replicas in sync than min.insync.replicas")
	flags.BoolVar(&f.atMinISR, "at-min-isr-partitions", false, "show only partitions with no in-sync replica to spare")
	flags.BoolVar(&f.unavailable, "unavailable-partitions", false, "show only partitions with no leader")
	flags.BoolVar(&f.overrides, "topics-with-overrides", false, "show only topics with settings of their own")
}

func (f partitionFilter) onPartitions() bool {
	return f.underReplicated || f.underMinISR || f.atMinISR || f.unavailable
}

func (f partitionFilter) admits(view *cluster.View, t *cluster.Topic, p *cluster.Partition) bool {
	minISR := t.MinISRAt(p.Factor())
	return !f.onPartitions() ||
		f.underReplicated && len(p.ISR) < p.Factor() ||
		f.underMinISR && (p.Leader < 0 || len(p.ISR) < minISR) ||
		f.atMinISR && len(p.ISR) == minISR ||
		f.unavailable && view.Down(p.Leader)
}

func (t *topicsTool) describe(ctx context.Context, cl *ops.Client, view *cluster.View) error {
	topics, err := t.matching(view, true)
	if err != nil {
		return err
	}
	if err := cl.LoadConfigs(ctx, topics); err != nil {
		return err
	}
	if err := cl.LoadEligible(ctx, view, topics); err != nil {
		return err
	}
	// Kafka needs its controller for this, and a user needs a right over the
	// cluster. The description is worth having without either.
	brief, cancel := context.WithTimeout(ctx, ops.ReachTimeout)
	defer cancel()
	if err := cl.LoadMoves(brief, view); err != nil {
		t.warn("reassignments are not shown: %v", err)
	}
	topics = slices.DeleteFunc(topics, func(topic *cluster.Topic) bool {
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(p *cluster.Partition) bool { return !t.only.admits(view, topic, p) })
		return len(topic.Partitions) == 0 || t.only.overrides && !topic.Overridden
	})
	if !t.actsAsKafkaTool() {
		sizing, cancel := context.WithTimeout(ctx, ops.ReachTimeout)
		defer cancel()
		cl.LoadSizes(sizing, view, topics)
	}
	t.result(topics, func() {
		for _, topic := range topics {
			t.printTopic(topic)
		}
	})
	return nil
}

func (t *topicsTool) printTopic(topic *cluster.Topic) {
	if !t.only.onPartitions() {
		var configs []string
		for _, name := range slices.Sorted(maps.Keys(topic.Configs)) {
			configs = append(configs, name+"="+topic.Configs[name])
		}
		t.out.Printf("Topic: %s\tTopicId: %s\tPartitionCount: %d\tReplicationFactor: %d\tConfigs: %s\n",
			topic.Name, topic.ID, len(topic.Partitions), topic.Partitions[0].Factor(), strings.Join(configs, ","))
		if t.only.overrides {
			return
		}
	}
	for _, p := range topic.Partitions {
		t.out.Printf("\tTopic: %s\tPartition: %d\tLeader: %s\tReplicas: %s\tIsr: %s", p.Topic, p.Partition, leaderName(p.Leader), p.Replicas, p.ISR)
		if p.Moving() {
			t.out.Printf("\tAdding Replicas: %s\tRemoving Replicas: %s", p.Adding, p.Removing)
		}
		t.out.Printf("\tElr: %s\tLastKnownElr: %s", p.ELR, p.LastKnownELR)
		if p.Bytes != nil {
			t.out.Printf("\tBytes: %d", *p.Bytes)
		}
		t.out.Printf("\n")
	}
}

func leaderName(id int32) string {
	if id < 0 {
		return "none"
	}
	return strconv.Itoa(int(id))
}

// actsAsKafkaTool reports whether the program was called by the name of one of Kafka's
// tools, whose output scripts expect to the letter.
func (a *app) actsAsKafkaTool() bool { return !slices.Equal(arguments(a.Args), a.Args[1:]) }
