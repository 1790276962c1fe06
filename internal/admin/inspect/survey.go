package inspect

import (
	"context"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Survey is the state of a cluster at one moment. It never changes.
type Survey struct {
	Config *config.Node
	Image  *metadata.Image
	Quorum quorum.Status
	// Summaries lacks the brokers that are fenced or did not answer.
	Summaries map[int32]Summary

	topics        []*doctor.Topic
	disagreements []status.Disagreement
}

// Survey asks every broker and controller. While the metadata stays the same, it
// shares the facts about topics with the previous survey, which may be nil.
func (c *Cluster) Survey(ctx context.Context, previous *Survey) *Survey {
	s := new(Survey)
	var wg sync.WaitGroup
	wg.Go(func() { s.Quorum = c.Quorum(ctx) })
	s.Summaries = askEach(ctx, c, c.brokers(), keySummary, (*Node).summary, func(int32) struct{} { return struct{}{} })
	wg.Wait()
	s.Image = c.Local.Image()
	if previous != nil && previous.Image == s.Image {
		s.Config, s.topics, s.disagreements = previous.Config, previous.topics, previous.disagreements
		return s
	}
	// A node that is only a controller does not apply the brokers' settings to its own.
	s.Config, s.disagreements = s.Image.Settings(c.Local.Config()), s.Image.Disagreements()
	for t := range s.Image.Topics() {
		s.topics = append(s.topics, s.Topic(t))
	}
	return s
}

// Down reports whether a broker is out of service. While there is a controller,
// that is for it to say: this node may be unable to ask a broker that is well.
func (s *Survey) Down(id int32) bool {
	b := s.Image.Broker(id)
	_, answered := s.Summaries[id]
	return b == nil || b.Fenced || !answered && s.Quorum.Leader == metadata.NoBroker
}

// Facts returns what the doctor needs to know, about the topics that visible admits.
func (s *Survey) Facts(visible func(topic string) bool) *doctor.Cluster {
	facts := &doctor.Cluster{NoController: s.Quorum.Leader == metadata.NoBroker}
	facts.Level, facts.ReachableLevel = s.Image.Level(), s.Quorum.ReachableLevel(s.Image)
	facts.DefaultMinISR, facts.Disagreements = s.Image.DefaultMinISR(), s.disagreements
	missing := s.Image.MissingLogs()
	for b := range s.Image.Brokers() {
		own := s.Image.Config(metadata.BrokerResource(b.ID))
		facts.Brokers = append(facts.Brokers, doctor.Broker{
			ID: b.ID, Rack: b.Rack, Down: s.Down(b.ID), Dirs: s.Summaries[b.ID].Dirs, MissingLogs: missing[b.ID],
			Throttled: own[doctor.LeaderRateKey] != "" || own[doctor.FollowerRateKey] != "",
		})
		facts.WeakWriters = append(facts.WeakWriters, s.Summaries[b.ID].WeakWriters...)
	}
	facts.WeakWriters = slices.DeleteFunc(facts.WeakWriters, func(w status.WeakWriter) bool { return !visible(w.Topic) })
	for _, m := range s.Quorum.Controllers {
		if !m.Learner && len(s.Config.ZooKeeper.Servers) == 0 {
			facts.Voters = append(facts.Voters, doctor.Voter{ID: m.ID, Missing: m.Missing})
		}
	}
	facts.Topics = slices.DeleteFunc(slices.Clone(s.topics), func(t *doctor.Topic) bool { return !visible(t.Name) })
	return facts
}

// Topic returns the facts about one topic.
func (s *Survey) Topic(t *metadata.Topic) *doctor.Topic {
	facts := &doctor.Topic{
		Name: t.Name, Internal: t.Internal(), MinISR: s.Image.TopicMinISR(t), UncleanElection: s.Config.Topic(t.Config).UncleanElection,
		Throttled:  t.Config[doctor.LeaderThrottledKey] != "" || t.Config[doctor.FollowerThrottledKey] != "",
		Partitions: make([]doctor.Partition, 0, t.NumPartitions()),
	}
	for i, p := range t.Partitions() {
		facts.Partitions = append(facts.Partitions, doctor.Partition{
			Index: i, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR, Adding: p.Adding, Removing: p.Removing,
		})
	}
	return facts
}
