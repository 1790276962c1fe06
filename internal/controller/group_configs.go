package controller

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// maxConfigured bounds the resources, besides topics, that have settings. Anyone who may
// configure a group can make up ids, and every node holds them all.
const maxConfigured = 100_000

// maxGroupValueBytes bounds a setting's value, for the same reason.
const maxGroupValueBytes = 1024

func checkGroupResource(image *metadata.Image, r metadata.Resource) error {
	switch {
	case r.Name == "":
		return errcode.New(kerr.InvalidRequest, "Name a group: defaults for groups are settings of the brokers.")
	case len(r.Name) > math.MaxInt16:
		return errcode.New(kerr.InvalidRequest, "A group id may have at most %d bytes.", math.MaxInt16)
	case image.Level() < metadata.Level2:
		return errcode.New(kerr.InvalidRequest, "A group's settings need cluster level 2. Upgrade every node, and run: tidemark cluster-level raise")
	case image.NumConfigs() >= maxConfigured && image.Config(r) == nil:
		return errcode.New(kerr.PolicyViolation, "The limit of %d groups with settings is reached. Delete the settings of groups that are gone.", maxConfigured)
	}
	return nil
}

// checkGroupSettings leaves out the bounds, which are the brokers' to check.
func checkGroupSettings(settings map[string]string) error {
	topic := strings.TrimSpace(settings[config.DeadLetterTopicKey])
	if topic != "" && (metadata.CheckTopicName(topic) != nil || strings.HasPrefix(topic, "__")) {
		return errcode.New(kerr.InvalidConfig, "%s must be a topic's name, and not start with __.", config.DeadLetterTopicKey)
	}
	if err := config.ValidateGroup(settings); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if len(settings[key]) > maxGroupValueBytes {
			return errcode.New(kerr.InvalidConfig, "%s may have at most %d bytes.", key, maxGroupValueBytes)
		}
	}
	return nil
}
