package controller

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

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

// MemberLevel is a controller's answer when asked for the highest cluster level
// that it knows. MaxLevel is 0 if it did not answer.
type MemberLevel struct {
	ID       int32
	MaxLevel int16
}

// updateFeatures finalizes feature levels (KIP-584). It makes all the updates or none.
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
		if reason := refuseUpdate(image, d.admin.Members, update); reason != "" {
			resp.ErrorCode, resp.ErrorMessage = errcode.Fields(errcode.New(kerr.InvalidUpdateVersion,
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
		d.write(append(records, featuresGained(image, req)...)...)
		d.note(event.Controller, slog.LevelInfo, fmt.Sprintf("An operator changed the level of %d feature(s).", len(records)))
	}
	if level := d.image().Level(); level > image.Level() {
		d.note(event.Controller, slog.LevelInfo, fmt.Sprintf("The cluster level is now %d. No node can go back to a release that lacks it.", level))
	}
	return resp
}

// featuresGained turns on the features that come with the cluster level that the request raises.
func featuresGained(image *metadata.Image, req *kmsg.UpdateFeaturesRequest) (records []metadata.Record) {
	asked := map[string]int16{}
	for _, update := range req.FeatureUpdates {
		asked[update.Feature] = update.MaxVersionLevel
	}
	for _, f := range metadata.SupportedFeatures() {
		if _, named := asked[f.Name]; !named && image.Level() < f.Since && f.Since <= asked[metadata.LevelFeature] {
			records = append(records, &metadata.FeatureRecord{Name: f.Name, Level: f.Max, Epoch: image.FeaturesEpoch + 1})
		}
	}
	return records
}

// refuseUpdate returns why an update cannot be made, or "".
func refuseUpdate(image *metadata.Image, members []MemberLevel, update kmsg.UpdateFeaturesRequestFeatureUpdate) string {
	supported := metadata.Feature{Name: update.Feature}
	if i := slices.IndexFunc(metadata.SupportedFeatures(), func(f metadata.Feature) bool { return f.Name == update.Feature }); i >= 0 {
		supported = metadata.SupportedFeatures()[i]
	}
	switch level := update.MaxVersionLevel; {
	case update.UpgradeType < upgradeOnly || update.UpgradeType > unsafeDowngrade:
		return "The controller does not support the given upgrade type."
	case level < supported.Min || level > supported.Max:
		return fmt.Sprintf("The controller only supports versions %d-%d.", supported.Min, supported.Max)
	case level > 0 && image.Level() < supported.Since:
		return fmt.Sprintf("It needs cluster level %d, which turns it on: run tidemark cluster-level raise.", supported.Since)
	case level < image.Feature(update.Feature) && update.Feature == metadata.LevelFeature:
		return "The cluster level cannot be lowered: records of the higher level may exist."
	case level < image.Feature(update.Feature) && update.UpgradeType == upgradeOnly:
		return "Can't downgrade the version of this feature without setting the upgrade type to either safe or unsafe downgrade."
	}
	if update.Feature == metadata.LevelFeature {
		return lackingLevel(image, members, update.MaxVersionLevel)
	}
	return ""
}

// lackingLevel names every node that keeps the cluster from a level, or returns "".
func lackingLevel(image *metadata.Image, members []MemberLevel, level int16) string {
	var reasons []string
	for b := range image.Brokers() {
		if b.MaxLevel < level {
			reasons = append(reasons, fmt.Sprintf("Broker %d only supports versions up to %d.", b.ID, b.MaxLevel))
		}
	}
	for _, m := range members {
		if m.MaxLevel == 0 {
			reasons = append(reasons, fmt.Sprintf("Controller %d does not answer: start it, or remove it from the quorum.", m.ID))
		} else if m.MaxLevel < level {
			reasons = append(reasons, fmt.Sprintf("Controller %d only supports versions up to %d.", m.ID, m.MaxLevel))
		}
	}
	return strings.Join(reasons, " ")
}
