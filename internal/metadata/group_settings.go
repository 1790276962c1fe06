package metadata

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// GroupResource names a group's settings. They can exist before the group does, and outlive it.
func GroupResource(id string) Resource { return Resource{kmsg.ConfigResourceTypeGroupConfig, id} }

// GroupSettings returns a group's configuration on a broker whose own is cfg.
func (m *Image) GroupSettings(cfg *config.Node, id string) *config.Group {
	settings := cfg.Groups.Group(m.Config(GroupResource(id)))
	if settings.DeadLetters.Topic != "" && m.Feature(ShareFeature) < shareWithDeadLetters {
		settings.DeadLetters = config.DeadLetters{} // Only overrides name a topic, so this is a copy.
	}
	return settings
}

// ShareGroups reports whether the cluster serves share groups.
func (m *Image) ShareGroups() bool { return m.Level() >= Level2 && m.Feature(ShareFeature) > 0 }

// StreamsGroups reports whether the cluster serves streams groups.
func (m *Image) StreamsGroups() bool { return m.Level() >= Level2 && m.Feature(StreamsFeature) > 0 }
