package zookeeper

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Kafka's znodes, relative to the chroot.
const (
	clusterIDPath     = "/cluster/id"
	controllerPath    = "/controller"
	epochPath         = "/controller_epoch"
	idsPath           = "/brokers/ids"
	topicsPath        = "/brokers/topics"
	topicConfigsPath  = "/config/topics"
	brokerConfigsPath = "/config/brokers"
	configChangesPath = "/config/changes"
	producerIDsPath   = "/latest_producer_id_block"
	reassignPath      = "/admin/reassign_partitions"
	electionPath      = "/admin/preferred_replica_election"
	deletionsPath     = "/admin/delete_topics"

	// defaultBroker stands for all brokers under brokerConfigsPath.
	defaultBroker = "<default>"
)

// Tidemark's own znodes.
const (
	// ownPath holds a markDocument, which tells this tree from one of Kafka's.
	ownPath = "/cluster/tidemark"
	// commitsPath is written by every multi of a commit, as its receipt.
	commitsPath = ownPath + "/commits"
	// recordsPath has a child for each thing that Kafka's znodes have no place
	// for. It holds that thing's last record, as metadata.Encode writes it.
	recordsPath = ownPath + "/records"

	// layoutVersion is the newest that this release knows. A tree's is its cluster level.
	layoutVersion = int(metadata.MaxLevel)
)

// initialZnodes lists the znodes that a new cluster has, parents first.
func initialZnodes() []string {
	return []string{
		"/cluster", clusterIDPath, ownPath, commitsPath, recordsPath, epochPath, producerIDsPath,
		"/brokers", idsPath, topicsPath, "/admin", deletionsPath,
		"/config", topicConfigsPath, brokerConfigsPath, configChangesPath,
		"/consumers", "/isr_change_notification", "/log_dir_event_notification",
	}
}

func idPath(broker int32) string         { return idsPath + "/" + strconv.Itoa(int(broker)) }
func topicPath(topic string) string      { return topicsPath + "/" + topic }
func partitionsPath(topic string) string { return topicPath(topic) + "/partitions" }

func partitionPath(topic string, index int32) string {
	return partitionsPath(topic) + "/" + strconv.Itoa(int(index))
}

func statePath(topic string, index int32) string { return partitionPath(topic, index) + "/state" }

// configPath returns where Kafka keeps a resource's settings, or "".
func configPath(r metadata.Resource) string {
	switch {
	case r == metadata.ClusterResource():
		return brokerConfigsPath + "/" + defaultBroker
	case r.Type == kmsg.ConfigResourceTypeBroker:
		return brokerConfigsPath + "/" + r.Name
	case r.Type == kmsg.ConfigResourceTypeTopic:
		return topicConfigsPath + "/" + r.Name
	}
	return ""
}

// brokerResource is the inverse of configPath for a child of brokerConfigsPath.
func brokerResource(name string) (metadata.Resource, bool) {
	if name == defaultBroker {
		return metadata.ClusterResource(), true
	}
	id, ok := number(name)
	return metadata.BrokerResource(id), ok
}

// number reads the name of a broker's or a partition's znode.
func number(name string) (int32, bool) {
	n, err := strconv.ParseUint(name, 10, 31)
	return int32(n), err == nil && strconv.FormatUint(n, 10) == name
}

// recordPath returns the child of recordsPath for the thing that a record is
// about, and whether the record ends that thing. It is "" for a record that
// belongs in Kafka's znodes.
func recordPath(record metadata.Record) (path string, ends bool) {
	// Names that users choose may hold anything, so a digest stands for them.
	// It is of the first level's encoding, so that a znode never changes its name.
	digest := func(key metadata.Record) string {
		sum := sha256.Sum256(metadata.Encode([]metadata.Record{key}, metadata.Level1))
		return fmt.Sprintf("%x", sum[:16])
	}
	var name string
	switch r := record.(type) {
	case *metadata.BrokerRecord:
		name = fmt.Sprint("broker-", r.ID)
	case *metadata.RemoveBrokerRecord:
		name, ends = fmt.Sprint("broker-", r.ID), true
	case *metadata.FeatureRecord: // Level 0 is kept, for its epoch.
		name = "feature-" + r.Name
	case *metadata.TermRecord:
		name = fmt.Sprint("term-", r.Slot())
	case *metadata.DeletedTopicRecord:
		name = fmt.Sprint("deleted-topic-", r.Slot())
	case *metadata.ACLRecord:
		name, ends = "acl-"+digest(&metadata.ACLRecord{ACL: r.ACL}), r.Removed
	case *metadata.CredentialRecord:
		key := metadata.Credential{User: r.User, Mechanism: r.Mechanism}
		name, ends = "credential-"+digest(&metadata.CredentialRecord{Credential: key}), r.Removed
	case *metadata.TokenRecord:
		name, ends = "token-"+digest(&metadata.TokenRecord{Token: metadata.Token{ID: r.ID}}), r.Removed
	case *metadata.QuotaRecord:
		name, ends = "quota-"+digest(&metadata.QuotaRecord{Entity: r.Entity}), len(r.Limits) == 0
	case *metadata.ConfigRecord:
		if configPath(r.Resource) != "" {
			return "", false
		}
		name, ends = "config-"+digest(&metadata.ConfigRecord{Resource: r.Resource}), len(r.Config) == 0
	default:
		return "", false
	}
	return recordsPath + "/" + name, ends
}
