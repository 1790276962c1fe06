package metadata

// EncodeSnapshot returns the binary form of Snapshot. It makes no record for each partition,
// which would take six times the memory of the result.
func (m *Image) EncodeSnapshot() []byte {
	c := codec{version: recordVersion(m.Level()), data: make([]byte, 0, m.NumPartitions()*usualRecordBytes)}
	var reused PartitionRecord
	m.walk(c.appendRecord, func(r PartitionRecord) {
		reused = r
		c.appendRecord(&reused)
	})
	return c.data
}

// Snapshot returns records that build this image from the empty one.
func (m *Image) Snapshot() (records []Record) {
	add := func(r Record) { records = append(records, r) }
	m.walk(add, func(r PartitionRecord) { add(&r) })
	return records
}

// walk visits the records of a snapshot in order. Those of partitions go by value, to a function of their own.
func (m *Image) walk(visit func(Record), visitPartition func(PartitionRecord)) {
	for _, r := range m.recordsBeforeTopics() {
		visit(r)
	}
	for t := range m.Topics() {
		visit(&TopicRecord{t.Name, t.ID})
		if len(t.Config) > 0 {
			visit(&ConfigRecord{TopicResource(t.Name), t.Config})
		}
		for index, p := range t.Partitions() {
			visitPartition(PartitionRecord{PartitionID{t.ID, index}, *p})
		}
	}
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
