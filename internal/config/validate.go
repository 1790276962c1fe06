package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// ValidateTopic checks a topic's overrides. Its errors carry Kafka's code.
func ValidateTopic(overrides map[string]string) error {
	if len(overrides) == 0 {
		return nil
	}
	t := Topic{MaxCompactionLag: Forever}
	keys := topicKeys(&t)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		k, err := findTopicKey(keys, name)
		if err != nil {
			return err
		}
		if err := k.field.parse(overrides[name]); err != nil {
			return invalidValue(kerr.InvalidConfig, name, overrides[name], err)
		}
	}
	if t.MinCompactionLag > t.MaxCompactionLag {
		return errcode.New(kerr.InvalidConfig, "min.compaction.lag.ms is above max.compaction.lag.ms: lower the first or raise the second.")
	}
	return nil
}

func findTopicKey(keys []topicKey, name string) (topicKey, error) {
	if i := slices.IndexFunc(keys, func(k topicKey) bool { return k.name == name }); i >= 0 {
		return keys[i], nil
	}
	var names []string
	for _, k := range keys {
		if slices.ContainsFunc(k.from, func(s synonym) bool { return s.name == name }) {
			return topicKey{}, errcode.New(kerr.InvalidConfig, "Unknown topic config name: %s. That is a broker's key; a topic's is %s.", name, k.name)
		}
		names = append(names, k.name)
	}
	return topicKey{}, errcode.New(kerr.InvalidConfig, "Unknown topic config name: %s%s", printable(name), didYouMean(name, names))
}

// ValidateBroker checks the dynamic settings of one broker or, if perBroker is
// false, the defaults of the cluster. Its errors carry Kafka's code.
func ValidateBroker(settings map[string]string, perBroker bool) error {
	keys := scratchTable()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := keys.checkDynamic(name, settings[name], perBroker); err != nil {
			return err
		}
	}
	return nil
}

func (t table) checkDynamic(name, text string, perBroker bool) error {
	if slices.Contains(strings.Fields(tunableAtRunTime), name) {
		return nil
	}
	k, known := t[name]
	base, overridable := t.find(name)
	switch {
	case known && k.scope.allows(perBroker):
		if err := k.field.parse(text); err != nil {
			return invalidValue(kerr.InvalidRequest, name, text, err)
		}
		return nil
	case k.scope == clusterOnly:
		return errcode.New(kerr.InvalidConfig, "%s cannot be set for one broker: set it for a topic, or for the cluster with --entity-default.", name)
	case k.scope == brokerOnly:
		return errcode.New(kerr.InvalidRequest, "%s cannot be set for the whole cluster: name one broker.", name)
	case overridable && strings.HasPrefix(base.name, "ssl."):
		return checkDynamicTLS(base, name, text, perBroker)
	case overridable || ignored(name):
		return errcode.New(kerr.InvalidRequest, "Cannot update these configs dynamically: %s. Set it in the node's file and restart the node.", printable(name))
	}
	return errcode.New(kerr.InvalidConfig, "Unknown broker config name: %s%s", printable(name), didYouMean(name, t.names()))
}

func (t table) names() []string { return slices.Sorted(maps.Keys(t)) }

func invalidValue(code *kerr.Error, name, text string, cure error) error {
	return errcode.New(code, "Invalid value %s for configuration %s: %v.", printable(text), name, cure)
}

// Patch applies one operation of IncrementalAlterConfigs to the settings of a
// topic, broker or group, in place. The caller validates the result.
func Patch(resource kmsg.ConfigResourceType, settings map[string]string, name string, op kmsg.IncrementalAlterConfigOp, value *string) error {
	switch {
	case op == kmsg.IncrementalAlterConfigOpDelete:
		delete(settings, name)
		return nil
	case op < kmsg.IncrementalAlterConfigOpSet || op > kmsg.IncrementalAlterConfigOpSubtract:
		return errcode.New(kerr.InvalidRequest, "Unknown operation %d for %s.", op, printable(name))
	case value == nil:
		return errcode.New(kerr.InvalidRequest, "Null value not supported for : %s", printable(name))
	case op == kmsg.IncrementalAlterConfigOpSet:
		settings[name] = *value
		return nil
	}
	current, isList := listDefault(resource, name)
	if !isList {
		return errcode.New(kerr.InvalidConfig, "Cannot append to or subtract from %s, because it is not a list.", printable(name))
	}
	if text, ok := settings[name]; ok {
		current = text
	}
	settings[name] = strings.Join(patchList(SplitList(current), SplitList(*value), op == kmsg.IncrementalAlterConfigOpAppend), ",")
	return nil
}

func patchList(items, changes []string, add bool) []string {
	drop := make(map[string]bool)
	if add {
		items = append(items, changes...)
	} else {
		for _, item := range changes {
			drop[item] = true
		}
	}
	return slices.DeleteFunc(items, func(item string) bool {
		dropped := drop[item]
		drop[item] = true // Keeps only the first of equal items.
		return dropped
	})
}

func listDefault(resource kmsg.ConfigResourceType, name string) (def string, isList bool) {
	if resource == kmsg.ConfigResourceTypeTopic {
		k, _ := findTopicKey(topicKeys(new(Topic)), name)
		return k.def, k.field.kind == kmsg.ConfigTypeList
	}
	if resource == kmsg.ConfigResourceTypeClientMetrics {
		return "", name == metricsKey || name == matchKey
	}
	if resource == kmsg.ConfigResourceTypeGroupConfig {
		k, _ := findGroupKey(groupSettingKeys(new(Group)), name)
		return k.def, k.field.kind == kmsg.ConfigTypeList
	}
	k := scratchTable()[name]
	return k.def, k.field.kind == kmsg.ConfigTypeList
}
