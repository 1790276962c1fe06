package coordinator

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Service is a coordinator as its broker sees it. The broker keeps them in one
// list, which feeds them metadata and leaderships and answers FindCoordinator.
type Service interface {
	Type() Type
	// Observe is given each image, in order, before the replicas are.
	Observe(*metadata.Image, *metadata.Delta)
	// Lead is told when the broker starts or stops leading a partition of the topic.
	Lead(partition, leaderEpoch int32, leading bool)
	// Close drops all state, and answers the requests that wait.
	Close()
}

// Type says how clients find a coordinator, and where it keeps its state.
type Type struct {
	KeyType  int8                 // in FindCoordinator
	Resource kmsg.ACLResourceType // what ACLs take a key for
	Topic    string
	// FactorKey is the setting that holds the topic's replication factor.
	FactorKey string
	// Spec describes the topic, which the coordinator's first client creates.
	Spec func(*config.Node, *metadata.Image) TopicSpec
}

// TopicSpec is how a coordinator's topic is created. It is always compacted.
type TopicSpec struct {
	Partitions        int32
	ReplicationFactor int16
	Configs           map[string]string
}
