package api

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// checkListeners tries a change of a broker's listeners or TLS stores before it is
// stored. Only that broker has its files and ports, so clients send the request to it, as
// with Kafka. Whatever else is wrong with the settings is left for the controller to say.
func (c *call) checkListeners(r metadata.Resource, replace bool, ops []kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	if r.Type != kmsg.ConfigResourceTypeBroker || r == metadata.ClusterResource() {
		return nil
	}
	settings, named := map[string]string{}, map[string]string{}
	if !replace {
		maps.Copy(settings, c.image.Config(r))
	}
	for _, op := range ops {
		named[op.Name] = ""
		_ = config.Patch(r.Type, settings, op.Name, op.Op, op.Value)
	}
	changes := config.ListenerChanges(settings)
	changed := !maps.Equal(changes, config.ListenerChanges(c.image.Config(r)))
	own := c.config.Broker && r == metadata.BrokerResource(c.config.ID)
	switch {
	case !own && changed && len(changes) > 0:
		return errcode.New(kerr.InvalidRequest, "Send a change of a broker's listeners or TLS stores to that broker, which checks it. This is node %d.", c.config.ID)
	case !own || !changed && len(config.ListenerChanges(named)) == 0:
		return nil
	}
	if err := c.CheckListeners(changes); err != nil {
		return errcode.New(kerr.InvalidRequest, "Broker %d cannot apply that: %v.", c.config.ID, err)
	}
	return nil
}
