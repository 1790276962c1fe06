package controller

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The values of UpdateFeatures' UpgradeType.
const (
	upgradeOnly     int8 = 1
	unsafeDowngrade int8 = 3
)

// updateFeatures makes all the updates or none.
func (d *decision) updateFeatures(req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp := kmsg.NewPtrUpdateFeaturesResponse()
	image := d.image()
	var records []metadata.Record
	for _, update := range req.FeatureUpdates {
		if req.Version == 0 {
			if update.UpgradeType = upgradeOnly; update.AllowDowngrade {
				update.UpgradeType = unsafeDowngrade
			}
		}
		if reason := refuseUpdate(image, update); reason != "" {
			resp.ErrorCode, resp.ErrorMessage = outcome(errcode.New(kerr.InvalidUpdateVersion,
				"The update failed for all features since the following feature had an error: Invalid update version %d for feature %s. %s", update.MaxVersionLevel, update.Feature, reason))
			resp.Results = nil
			return resp
		}
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature})
		if !req.ValidateOnly && update.MaxVersionLevel != image.Feature(update.Feature) {
			records = append(records, &metadata.FeatureRecord{Name: update.Feature, Level: update.MaxVersionLevel, Epoch: image.FeaturesEpoch + 1})
		}
	}
	if len(records) > 0 {
		d.write(records...)
		d.note(event.Controller, slog.LevelInfo, fmt.Sprintf("An operator changed the level of %d feature(s).", len(records)))
	}
	return resp
}

// refuseUpdate returns why an update cannot be made, or "".
func refuseUpdate(image *metadata.Image, update kmsg.UpdateFeaturesRequestFeatureUpdate) string {
	supported := metadata.Feature{Name: update.Feature}
	if i := slices.IndexFunc(metadata.SupportedFeatures(), func(f metadata.Feature) bool { return f.Name == update.Feature }); i >= 0 {
		supported = metadata.SupportedFeatures()[i]
	}
	switch level := update.MaxVersionLevel; {
	case update.UpgradeType < upgradeOnly || update.UpgradeType > unsafeDowngrade:
		return "The controller does not support the given upgrade type."
	case level < supported.Min || level > supported.Max:
		return fmt.Sprintf("The controller only supports versions %d-%d.", supported.Min, supported.Max)
	case level < image.Feature(update.Feature) && update.Feature == metadata.LevelFeature:
		return "The cluster level cannot be lowered: records of the higher level may exist."
	case level < image.Feature(update.Feature) && update.UpgradeType == upgradeOnly:
		return "Can't downgrade the version of this feature without setting the upgrade type to either safe or unsafe downgrade."
	}
	if update.Feature == metadata.LevelFeature {
		for b := range image.Brokers() {
			if b.MaxLevel < update.MaxVersionLevel {
				return fmt.Sprintf("Broker %d only supports versions up to %d.", b.ID, b.MaxLevel)
			}
		}
	}
	return ""
}
