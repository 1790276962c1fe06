package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// alterConfigs replaces all of each resource's dynamic settings.
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest) kmsg.Response {
	check := func(r kmsg.AlterConfigsRequestResource) error {
		if err := c.authorize(kmsg.ACLOperationAlterConfigs, configResource(r.ResourceType, r.ResourceName)); err != nil {
			return err
		}
		var ops []kmsg.IncrementalAlterConfigsRequestResourceConfig
		for _, set := range r.Configs {
			ops = append(ops, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: set.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: set.Value})
		}
		return c.checkOnBroker(metadata.Resource{Type: r.ResourceType, Name: r.ResourceName}, true, ops)
	}
	answers := func(r *kmsg.AlterConfigsResponse) []kmsg.AlterConfigsResponseResource { return r.Resources }
	resp := kmsg.NewPtrAlterConfigsResponse()
	resp.Resources = forwardItems(c, req, &req.Resources, 0, check, answers,
		func(r kmsg.AlterConfigsRequestResource, err error) kmsg.AlterConfigsResponseResource {
			answer := kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
			return answer
		})
	return resp
}

// incrementalAlterConfigs changes only the settings that it names.
func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	check := func(r kmsg.IncrementalAlterConfigsRequestResource) error {
		if err := c.authorize(kmsg.ACLOperationAlterConfigs, configResource(r.ResourceType, r.ResourceName)); err != nil {
			return err
		}
		return c.checkOnBroker(metadata.Resource{Type: r.ResourceType, Name: r.ResourceName}, false, r.Configs)
	}
	answers := func(r *kmsg.IncrementalAlterConfigsResponse) []kmsg.IncrementalAlterConfigsResponseResource {
		return r.Resources
	}
	resp, loggers := kmsg.NewPtrIncrementalAlterConfigsResponse(), c.alterLoggers(req)
	resp.Resources = forwardItems(c, req, &req.Resources, 0, check, answers,
		func(r kmsg.IncrementalAlterConfigsRequestResource, err error) kmsg.IncrementalAlterConfigsResponseResource {
			answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
			return answer
		})
	resp.Resources = append(resp.Resources, loggers...)
	return resp
}

// checkOnBroker checks what the controller cannot, because it depends on this node's own settings.
func (c *call) checkOnBroker(r metadata.Resource, replace bool, ops []kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	for _, op := range ops {
		if err := c.authorizeSetting(op.Name); err != nil {
			return err
		}
	}
	if r.Type != kmsg.ConfigResourceTypeGroupConfig {
		return c.checkListeners(r, replace, ops)
	}
	if r.Name == "" {
		return nil // The controller refuses that, whatever the settings are.
	}
	settings := map[string]string{}
	if !replace {
		maps.Copy(settings, c.image.Config(r))
	}
	for _, op := range ops {
		_ = config.Patch(r.Type, settings, op.Name, op.Op, op.Value) // The controller says what is wrong with it.
	}
	if err := c.config.Groups.CheckBounds(c.image.Config(r), settings); err != nil {
		return err
	}
	return c.authorizeDeadLetters(settings, ops)
}

// authorizeDeadLetters asks for Write on the topic from whoever directs a group's dead letters
// there, or changes what they hold. The brokers write them later, with no client to check.
func (c *call) authorizeDeadLetters(settings map[string]string, ops []kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	topic := strings.TrimSpace(settings[config.DeadLetterTopicKey])
	concerned := slices.ContainsFunc(ops, func(op kmsg.IncrementalAlterConfigsRequestResourceConfig) bool {
		return strings.HasPrefix(op.Name, "errors.deadletterqueue.")
	})
	if topic == "" || !concerned {
		return nil
	}
	return c.authorize(kmsg.ACLOperationWrite, topicResource(topic))
}
