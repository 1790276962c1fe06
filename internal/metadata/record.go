package metadata

// Record is one change to the metadata. Each holds the whole new state of one
// thing, never a difference, so a store may keep a log of records or only the
// last record for each thing. Records are pointers, and immutable once applied.
type Record interface {
	kind() recordKind
	// code writes or reads the record's fields, in their order on disk.
	code(c *codec)
	apply(b *builder)
}

// recordKind is stored, so a number is never used again.
type recordKind byte

const (
	kindCluster recordKind = iota + 1
	kindFeature
	kindBroker
	kindRemoveBroker
	kindTopic
	kindRemoveTopic
	kindPartition
	kindConfig
	kindProducerIDs
	kindACL
	kindCredential
	kindQuota
	kindTerm
	kindDeletedTopic
	kindToken
)

// ClusterRecord founds a cluster.
type ClusterRecord struct{ ID string }

// FeatureRecord finalizes a feature's level. Level 0 turns it off.
type FeatureRecord struct {
	Name  string
	Level int16
	Epoch int64 // the new Image.FeaturesEpoch
}

// BrokerRecord registers a broker or changes its state.
type BrokerRecord struct{ Broker }

// RemoveBrokerRecord unregisters a broker.
type RemoveBrokerRecord struct{ ID int32 }

// TopicRecord creates a topic. Its partitions follow in the same atomic group.
type TopicRecord struct {
	Name string
	ID   [16]byte
}

// RemoveTopicRecord deletes a topic with its partitions and settings.
type RemoveTopicRecord struct{ ID [16]byte }

// PartitionRecord changes a partition, or adds the next one to its topic.
type PartitionRecord struct {
	PartitionID
	Partition
}

// ConfigRecord replaces all of a resource's dynamic settings.
type ConfigRecord struct {
	Resource Resource
	Config   map[string]string
}

// ProducerIDsRecord notes that all producer ids below Next are taken.
type ProducerIDsRecord struct{ Next int64 }

// ACLRecord adds or removes an ACL.
type ACLRecord struct {
	ACL
	Removed bool
}

// CredentialRecord sets or removes a user's credential for one mechanism.
type CredentialRecord struct {
	Credential
	Removed bool
}

// QuotaRecord replaces all of an entity's limits.
type QuotaRecord struct {
	Entity QuotaEntity
	Limits map[string]float64
}

func (*ClusterRecord) kind() recordKind      { return kindCluster }
func (*FeatureRecord) kind() recordKind      { return kindFeature }
func (*BrokerRecord) kind() recordKind       { return kindBroker }
func (*RemoveBrokerRecord) kind() recordKind { return kindRemoveBroker }
func (*TopicRecord) kind() recordKind        { return kindTopic }
func (*RemoveTopicRecord) kind() recordKind  { return kindRemoveTopic }
func (*PartitionRecord) kind() recordKind    { return kindPartition }
func (*ConfigRecord) kind() recordKind       { return kindConfig }
func (*ProducerIDsRecord) kind() recordKind  { return kindProducerIDs }
func (*ACLRecord) kind() recordKind          { return kindACL }
func (*CredentialRecord) kind() recordKind   { return kindCredential }
func (*QuotaRecord) kind() recordKind        { return kindQuota }

func newRecord(kind recordKind) Record {
	switch kind {
	case kindCluster:
		return new(ClusterRecord)
	case kindFeature:
		return new(FeatureRecord)
	case kindBroker:
		return new(BrokerRecord)
	case kindRemoveBroker:
		return new(RemoveBrokerRecord)
	case kindTopic:
		return new(TopicRecord)
	case kindRemoveTopic:
		return new(RemoveTopicRecord)
	case kindPartition:
		return new(PartitionRecord)
	case kindConfig:
		return new(ConfigRecord)
	case kindProducerIDs:
		return new(ProducerIDsRecord)
	case kindACL:
		return new(ACLRecord)
	case kindCredential:
		return new(CredentialRecord)
	case kindQuota:
		return new(QuotaRecord)
	case kindToken:
		return new(TokenRecord)
	case kindTerm:
		return new(TermRecord)
	case kindDeletedTopic:
		return new(DeletedTopicRecord)
	}
	return nil
}
