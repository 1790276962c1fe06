package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// authorizeSetting guards the topic setting that makes a topic take on another's
// records. Whoever could set it could read any topic in the bucket.
func (c *call) authorizeSetting(name string) error {
	if name != config.RestoreKey {
		return nil
	}
	return c.authorize(kmsg.ACLOperationAlter, clusterResource())
}
