package metadata

// EncodeSnapshot returns the binary form of Snapshot.
func (m *Image) EncodeSnapshot() []byte { return Encode(m.Snapshot(), m.Level()) }

// Snapshot returns records that build this image from the empty one.
func (m *Image) Snapshot() []Record {
	records := make([]Record, 0, m.NumPartitions()+m.NumTopics())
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
	for t := range m.Topics() {
		records = append(records, &TopicRecord{t.Name, t.ID})
		if len(t.Config) > 0 {
			records = append(records, &ConfigRecord{TopicResource(t.Name), t.Config})
		}
		for index, p := range t.Partitions() {
			records = append(records, &PartitionRecord{PartitionID{t.ID, index}, *p})
		}
	}
	return records
}
