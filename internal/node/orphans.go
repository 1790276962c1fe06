package node

import (
	"context"
	"errors"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// LostTopics are those of which a running cluster has only logs that are set aside.
type LostTopics struct {
	*survey
	Topics []controller.TakeBack
}

// FindLostTopics asks the brokers for the logs that the metadata did not explain.
func FindLostTopics(ctx context.Context, opts Options, brokers []string) (*LostTopics, error) {
	s, err := newSurvey(opts)
	if err != nil {
		return nil, err
	}
	if cfg := opts.Config; cfg.Broker {
		brokers = append(brokers, statedAddress(cfg, cfg.InterBrokerListener))
	}
	s.learn(opts.Config.Quorum.Voters)
	if err := s.askAll(ctx, brokers); err != nil {
		return nil, err
	}
	newest := metadata.Empty()
	for _, source := range s.Sources {
		if source.Kind == recovery.Broker && source.Image.Position.Compare(newest.Position) > 0 {
			newest = source.Image
		}
	}
	if newest.ClusterID == "" {
		return nil, errors.Join(append([]error{errors.New("no broker of a running cluster answered: name one with --brokers")}, s.Problems...)...)
	}
	s.noteUnheard(newest)
	return &LostTopics{survey: s, Topics: recovery.LostTopics(newest, s.orphans)}, nil
}

func (n *Node) orphans() (orphans []recovery.Orphan, err error) {
	found, err := n.store.Orphans()
	for _, o := range found {
		orphans = append(orphans, recovery.Orphan{
			PartitionID: metadata.PartitionID{TopicID: o.TopicID, Index: o.Partition}, Topic: o.Topic, Broker: n.opts.Config.ID, LastEpoch: o.LastEpoch,
		})
	}
	return orphans, err
}
