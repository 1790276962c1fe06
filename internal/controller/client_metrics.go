package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Every client is matched against every subscription.
const maxSubscriptions, maxSubscriptionName = 100, 255

func checkSubscriptionResource(image *metadata.Image, r metadata.Resource) error {
	switch {
	case r.Name == "" || len(r.Name) > maxSubscriptionName:
		return errcode.New(kerr.InvalidRequest, "A subscription's name must have 1 to %d bytes.", maxSubscriptionName)
	case image.Level() < metadata.Level2:
		return errcode.New(kerr.InvalidRequest, "Subscriptions to client metrics need cluster level 2. Upgrade every node, and run: tidemark cluster-level raise")
	case image.Config(r) == nil && len(slices.Collect(image.Configured(r.Type))) >= maxSubscriptions:
		return errcode.New(kerr.PolicyViolation, "The limit of %d subscriptions to client metrics is reached. Delete the settings of one.", maxSubscriptions)
	}
	return nil
}
