package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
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
	s.noteUnreached(newest)
	return &LostTopics{survey: s, Topics: recovery.LostTopics(newest, s.orphans)}, nil
}

// TakeBack has the controller create one of the topics again, and its brokers take
// their logs back. Each broker in Unreached must be among those to go without.
func (l *LostTopics) TakeBack(ctx context.Context, topic controller.TakeBack, without []int32) error {
	if id, missing := l.missing(without); missing {
		return fmt.Errorf("broker %d did not answer, and may have the best logs: start it, or if it is lost, add --without %d", id, id)
	}
	holder := l.brokers[topic.Holders[len(topic.Holders)-1][0]]
	return target{holder.InternalAddress(), l.node.listenerDialer(holder.InterBrokerListener)}.call(ctx, apikey.TakeBackTopic, topic, nil)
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
