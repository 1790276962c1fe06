package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// CheckBucketSettings says why a resource may not go from its settings in an image to these, as far as they concern the bucket.
func CheckBucketSettings(image *metadata.Image, node *config.Node, r metadata.Resource, settings map[string]string) error {
	if r.Type == kmsg.ConfigResourceTypeTopic {
		return checkTiering(image, node, r.Name, settings)
	}
	return needLevel2(image, settings, config.BucketBrokerKeys())
}

func (d *decision) checkTiering(name string, settings map[string]string) error {
	return checkTiering(d.image(), d.config, name, settings)
}

// checkTiering says why a topic, which may be new, cannot have these settings for the bucket.
func checkTiering(image *metadata.Image, node *config.Node, name string, settings map[string]string) error {
	var before map[string]string
	existing := image.Topic(name)
	if existing != nil {
		before = existing.Config
	}
	_, hasBackup := settings[config.BackupKey]
	_, hasRestore := settings[config.RestoreKey]
	if !hasRestore && !slices.ContainsFunc([]string{config.TieredKey, config.BackupKey, config.RestoreKey}, func(key string) bool { return before[key]+settings[key] != "" }) {
		return nil
	}
	cfg := image.Settings(node)
	was, next := cfg.Topic(before).Remote, cfg.Topic(settings).Remote
	if (next.Tiered || hasBackup || hasRestore) && image.Level() < metadata.Level2 {
		return errcode.New(kerr.InvalidConfig, "Tiered storage and backups need cluster level 2. Upgrade every node, and run: tidemark cluster-level raise")
	}
	if next.Tiered && !was.Tiered || next.Backup && !was.Backup || next.Restore.Adopting() && existing == nil {
		if err := checkBuckets(image, name); err != nil {
			return err
		}
	}
	if existing != nil && !mayFollow(was, next) {
		return errcode.New(kerr.InvalidConfig, "Only `tidemark restore` sets %s, on a topic that it creates. To give a restore up, delete the topic.", config.RestoreKey)
	}
	return cfg.CheckTiering(before, settings)
}

// mayFollow lets a restore end, and be forgotten afterwards. Until then the topic stays tiered, or not.
func mayFollow(was, next config.Tiering) bool {
	done := was.Restore
	done.Stage = config.RestoreDone
	if was.Restore.Adopting() {
		return was.Tiered == next.Tiered && (next.Restore == was.Restore || next.Restore == done)
	}
	return next.Restore == was.Restore || next.Restore.Stage == ""
}

func checkBuckets(image *metadata.Image, topic string) error {
	if (&metadata.Topic{Name: topic}).Internal() {
		return errcode.New(kerr.InvalidConfig, "%s cannot be tiered, backed up or restored as a topic.", topic)
	}
	for b := range image.Brokers() {
		if b.Active() && b.Stated[config.RemoteSystemKey] != "true" {
			return errcode.New(kerr.InvalidConfig, "Tiered Storage functionality is disabled in the broker. Set %s on broker %d, and leave %s on.",
				config.RemoteURLKey, b.ID, config.RemoteSystemKey)
		}
	}
	return nil
}
