package api

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/logging"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Log levels are settings that a node keeps to itself, until it stops (KIP-412).

func (c *call) checkLoggersAreOwn(node string) error {
	if node != strconv.Itoa(int(c.config.ID)) {
		return errcode.New(kerr.InvalidRequest, "This is node %d, not %.40q; ask that node itself.", c.config.ID, node)
	}
	return nil
}

func (c *call) describeLoggers(node string) (entries []config.Entry, err error) {
	if err := c.checkLoggersAreOwn(node); err != nil {
		return nil, err
	}
	for _, name := range logging.Names() {
		entries = append(entries, config.Entry{Name: name, Value: new(c.Log.Level(name)), Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig, Type: kmsg.ConfigTypeString})
	}
	return entries, nil
}

// alterLoggers takes the loggers out of a request, and answers them.
func (c *call) alterLoggers(req *kmsg.IncrementalAlterConfigsRequest) []kmsg.IncrementalAlterConfigsResponseResource {
	own, resp := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: req.ValidateOnly}, new(kmsg.IncrementalAlterConfigsResponse)
	req.Resources = slices.DeleteFunc(req.Resources, func(r kmsg.IncrementalAlterConfigsRequestResource) bool {
		if r.ResourceType != kmsg.ConfigResourceTypeBrokerLogger {
			return false
		}
		levels, err := c.levelsIn(r)
		if err == nil && !req.ValidateOnly {
			c.Log.Set(levels)
			own.Resources = append(own.Resources, r)
		}
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		resp.Resources = append(resp.Resources, answer)
		return true
	})
	c.Guard.Audit.Request(c.actor(), c.image, own, resp)
	return resp.Resources
}

// levelsIn returns nil for a logger that is to inherit again.
func (c *call) levelsIn(r kmsg.IncrementalAlterConfigsRequestResource) (map[string]*slog.Level, error) {
	if err := c.authorize(kmsg.ACLOperationAlterConfigs, clusterResource()); err != nil {
		return nil, err
	}
	levels := map[string]*slog.Level{}
	for _, op := range r.Configs {
		_, twice := levels[op.Name]
		switch {
		case twice:
			return nil, errcode.New(kerr.InvalidRequest, "Error due to duplicate config keys")
		case !slices.Contains(logging.Names(), op.Name):
			return nil, errcode.New(kerr.InvalidConfig, "There is no logger %.100q. Name one of %s.", op.Name, strings.Join(logging.Names(), ", "))
		case op.Op == kmsg.IncrementalAlterConfigOpDelete && op.Name != logging.Root:
			levels[op.Name] = nil
		case op.Op != kmsg.IncrementalAlterConfigOpSet || op.Value == nil:
			return nil, errcode.New(kerr.InvalidRequest, "A logger's level can only be set or, except for that of root, deleted.")
		default:
			level, known := logging.ParseLevel(*op.Value)
			if !known {
				return nil, errcode.New(kerr.InvalidConfig, "There is no log level %.40q. Use one of %s.", *op.Value, strings.Join(logging.LevelNames(), ", "))
			}
			levels[op.Name] = &level
		}
	}
	return levels, c.checkLoggersAreOwn(r.ResourceName)
}
