package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// capacityLimit is the round limit of the row that makes 300,000 folders.
const capacityLimit = 20 * time.Minute

// capacity takes 100,000 partitions through creation, a write to each, a failover and two
// restarts. It records what each stage costs, and the most memory that a node took. The
// count is in proportion to --partitions.
func (s *side) capacity(ctx context.Context) error {
	var topics []topic
	touchAll := func() error {
		for _, t := range topics {
			if err := s.touch(ctx, t); err != nil {
				return err
			}
		}
		return nil
	}
	create := func() error {
		const perTopic = 1000
		for left := s.partitions * 100 / 3; left > 0; left -= perTopic {
			t, err := s.create(ctx, topic{partitions: min(left, perTopic), sync: byDefault})
			if err != nil {
				return err
			}
			topics = append(topics, t)
		}
		return s.cluster.AwaitInSync(ctx)
	}
	inSync := func() error { return s.cluster.AwaitInSync(ctx) }
	stages := &stages{side: s}
	stages.run("create", create)
	stages.run("write", touchAll)

	client, err := s.cluster.Client()
	if err != nil {
		return err
	}
	id, err := testkit.ActiveController(ctx, client)
	client.Close()
	if err != nil || stages.err != nil {
		return errors.Join(stages.err, err)
	}
	victim := s.cluster.Node(id)
	victim.Kill()
	stages.run("failover", inSync)
	stages.run("rewrite", touchAll)
	stages.run("recover", victim.Start, inSync)
	stages.run("", func() error { return victim.Stop(ctx) }, inSync)
	stages.run("restart", victim.Start, inSync)
	if stages.err == nil {
		s.record("capacity.memory", float64(stages.peak)/mib)
	}
	return stages.err
}

// stages measures work during which nodes may be down or start. After an error it runs no more.
type stages struct {
	*side
	peak int64 // of resident memory, over every process so far
	err  error
}

// run records the steps' cost under a name, unless that is empty.
func (s *stages) run(name string, steps ...func() error) {
	before, start := s.sample(), time.Now()
	for _, step := range steps {
		if s.err == nil {
			s.err = step()
		}
	}
	spent := cost{wall: time.Since(start)}
	for n, cpu := range s.sample() {
		spent.cpu += cpu - before[n]
	}
	if s.err == nil && name != "" {
		s.recordCost("capacity."+name, spent, 1)
	}
}

// sample notes the peak of memory, and returns the CPU time of each running node.
func (s *stages) sample() map[*testkit.Node]time.Duration {
	cpu := map[*testkit.Node]time.Duration{}
	for _, n := range s.cluster.Nodes {
		if !n.Running() {
			s.err = cmp.Or(s.err, n.Failure())
			continue
		}
		u, err := n.Usage()
		cpu[n], s.peak, s.err = u.CPU, max(s.peak, u.PeakResident), cmp.Or(s.err, err)
	}
	return cpu
}
