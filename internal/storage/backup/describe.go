package backup

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const offsetsTopic = "__consumer_offsets"

// InheritedKeys lists the topic settings that decide which records are kept. A restored
// topic must not lose records because its new brokers have other defaults.
func InheritedKeys() []string {
	return []string{"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms", "max.message.bytes"}
}

// describe returns an image as it is stored, without the header and the credentials.
func describe(image *metadata.Image, cfg *config.Node) Metadata {
	m := Metadata{TopicDefaults: map[string]string{}}
	for _, id := range image.TermIDs() {
		m.Terms = append(m.Terms, id)
	}
	for _, e := range cfg.DescribeTopic(nil, 1) {
		if slices.Contains(InheritedKeys(), e.Name) {
			m.TopicDefaults[e.Name] = *e.Value
		}
	}
	for t := range image.Topics() {
		if t.Name == offsetsTopic {
			m.OffsetsTopic = t.ID
		} else if !t.Internal() {
			m.Topics = append(m.Topics, Topic{
				Name: t.Name, ID: t.ID, Partitions: t.NumPartitions(), Factor: len(t.Partition(0).Target()), Configs: t.Config,
				Uploaded: cfg.Topic(t.Config).Remote.Uploaded(),
			})
		}
	}
	for resource, configs := range image.Configs() {
		// One broker's settings belong to its machine.
		if resource.Type != kmsg.ConfigResourceTypeBroker || resource.Name == "" {
			m.Settings = append(m.Settings, Settings{int8(resource.Type), resource.Name, withoutSecrets(configs)})
		}
	}
	for a := range image.ACLs() {
		m.ACLs = append(m.ACLs, ACL{a.ResourceType, a.ResourceName, a.Pattern, a.Principal, a.Host, a.Operation, a.Permission})
	}
	for entity, limits := range image.Quotas() {
		m.Quotas = append(m.Quotas, Quota{describeEntity(entity), limits})
	}
	return m
}

func withoutSecrets(configs map[string]string) map[string]string {
	configs = maps.Clone(configs)
	maps.DeleteFunc(configs, func(key, _ string) bool { return config.Sensitive(key) })
	return configs
}

func describeEntity(e metadata.QuotaEntity) map[string]*string {
	entity := map[string]*string{}
	for kind, name := range map[string]metadata.QuotaName{"user": e.User, "client-id": e.ClientID, "ip": e.IP} {
		if name.Default {
			entity[kind] = nil
		} else if name.Set {
			entity[kind] = &name.Name
		}
	}
	return entity
}

func credentialsOf(image *metadata.Image) (all []credential) {
	for c := range image.Credentials() {
		all = append(all, credential(*c))
	}
	return all
}

// deletedTopics returns those of the earlier topics that are gone, and may still be restored.
func deletedTopics(earlier []Topic, image *metadata.Image, now time.Time, retention time.Duration) (kept []Topic) {
	for _, t := range earlier {
		if t.Deleted.IsZero() {
			t.Deleted = now
		}
		if t.Expires = t.Deleted.Add(retention); t.Uploaded && image.TopicByID(t.ID) == nil && now.Before(t.Expires) {
			kept = append(kept, t)
		}
	}
	return kept
}

// deletedCommits is deletedTopics for their offsets, which the coordinator forgets at once.
func deletedCommits(earlier []Commit, image *metadata.Image, now time.Time, retention time.Duration) (kept []Commit) {
	for _, c := range earlier {
		if c.Deleted.IsZero() {
			c.Deleted = now
		}
		if image.TopicByID(c.TopicID) == nil && now.Sub(c.Deleted) < retention {
			kept = append(kept, c)
		}
	}
	return kept
}
