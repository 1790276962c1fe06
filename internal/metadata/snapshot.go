package metadata

// partitionRecordBytes is about the encoded size of a partition with three replicas.
const partitionRecordBytes = 40

// EncodeSnapshot returns the binary form of Snapshot. It makes no record for each partition,
// which would take six times the memory of the result.
func (m *Image) EncodeSnapshot() []byte {
	c := codec{version: recordVersion(m.Level()), data: make([]byte, 0, m.NumPartitions()*partitionRecordBytes)}
	for _, r := range m.recordsBeforeTopics() {
		c.appendRecord(r)
	}
	var partition PartitionRecord
	for t := range m.Topics() {
		for _, r := range t.recordsBeforePartitions() {
			c.appendRecord(r)
		}
		for index, p := range t.Partitions() {
			partition = PartitionRecord{PartitionID{t.ID, index}, *p}
			c.appendRecord(&partition)
		}
	}
	return c.data
}

// Snapshot returns records that build this image from the empty one.
func (m *Image) Snapshot() []Record {
	records := m.recordsBeforeTopics()
	for t := range m.Topics() {
		records = append(records, t.recordsBeforePartitions()...)
		for index, p := range t.Partitions() {
			records = append(records, &PartitionRecord{PartitionID{t.ID, index}, *p})
		}
	}
	return records
}

func (m *Image) recordsBeforeTopics() (records []Record) {
	if m.ClusterID != "" {
		records = append(records, &ClusterRecord{m.ClusterID})
	}
	for name, level := range m.Features() {
		records = append(records, &FeatureRecord{name, level, m.FeaturesEpoch})
	}
	if m.NextProducerID != 0 {
		records = append(records, &ProducerIDsRecord{m.NextProducerID})
	}
	records = append(records, m.history.snapshot()...)
	for b := range m.Brokers() {
		records = append(records, &BrokerRecord{*b})
	}
	for resource, config := range m.Configs() {
		records = append(records, &ConfigRecord{resource, config})
	}
	for acl := range m.ACLs() {
		records = append(records, &ACLRecord{ACL: acl})
	}
	for c := range m.Credentials() {
		records = append(records, &CredentialRecord{Credential: *c})
	}
	for t := range m.Tokens() {
		records = append(records, &TokenRecord{Token: *t})
	}
	for entity, limits := range m.Quotas() {
		records = append(records, &QuotaRecord{entity, limits})
	}
	return records
}

func (t *Topic) recordsBeforePartitions() []Record {
	records := []Record{&TopicRecord{t.Name, t.ID}}
	if len(t.Config) > 0 {
		records = append(records, &ConfigRecord{TopicResource(t.Name), t.Config})
	}
	return records
}
