package mirror

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

func TestACopyGoesOnSyncingUnlessItsTopicSaysOtherwise(t *testing.T) {
	const never = "9223372036854775807"
	const unstated, broker, own = kmsg.ConfigSourceDefaultConfig, kmsg.ConfigSourceStaticBrokerConfig, kmsg.ConfigSourceDynamicTopicConfig
	flush := func(messages string, from kmsg.ConfigSource, millis string, millisFrom kmsg.ConfigSource) []kadm.Config {
		return []kadm.Config{{Key: flushMessages, Value: &messages, Source: from}, {Key: flushMillis, Value: &millis, Source: millisFrom}}
	}
	for name, tc := range map[string]struct {
		source []kadm.Config
		want   string
	}{
		"Kafka's defaults":         {flush(never, unstated, never, unstated), ""},
		"brokers that flush late":  {flush("1000", broker, "50", broker), ""},
		"brokers that flush all":   {flush("1", broker, never, unstated), "flush.messages=1 "},
		"a topic with its own":     {flush("1000", own, never, unstated), "flush.messages=1000 "},
		"a topic and its brokers'": {flush("1000", broker, "50", own), "flush.messages=1000 flush.ms=50 "},
	} {
		got := ""
		for _, c := range new(run).changes(&topic{settings: flush("1", unstated, never, unstated)}, tc.source) {
			got += fmt.Sprintf("%s=%s ", c.Name, *c.Value)
		}
		if got != tc.want {
			t.Errorf("%s: the copy is given %q, want %q", name, got, tc.want)
		}
	}
}

func TestACopyIsNeitherTieredNorBackedUpNorRestored(t *testing.T) {
	own := func(key, value string) kadm.Config {
		return kadm.Config{Key: key, Value: &value, Source: kmsg.ConfigSourceDynamicTopicConfig}
	}
	copied := &topic{name: "orders"}
	changes := new(run).changes(copied, []kadm.Config{
		own(config.TieredKey, "TRUE"), own(config.BackupKey, "true"), own("local.retention.ms", "1000"),
		own(config.RestoreKey, config.Restore{Stage: config.RestoreDone, Cluster: "old"}.String()),
	})
	if len(changes) != 1 || changes[0].Name != "local.retention.ms" {
		t.Errorf("the copy is given %+v", changes)
	}
	if told := fmt.Sprint(copied.uncopied); len(copied.uncopied) != 2 || !strings.Contains(told, config.TieredKey) || !strings.Contains(told, config.BackupKey) {
		t.Errorf("the operator is told %s", told)
	}
}
