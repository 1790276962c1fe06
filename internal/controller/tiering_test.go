package controller

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// A broker of the first release has no bucket, and does not know every key.
func TestTheBucketIsRefusedAtLevel1(t *testing.T) {
	c := newCluster(t, nil)
	c.image = metadata.Empty()
	c.handle(TakeOver{ClusterID: "test", Level: metadata.Level1})
	c.start(1)
	c.create("old", 1, 1)
	restoring := config.Restore{Stage: config.RestoreAdopting, Cluster: "other"}.String()
	for _, pair := range [][2]string{{config.TieredKey, "true"}, {config.BackupKey, "true"}, {config.BackupKey, "false"}, {config.RestoreKey, restoring}, {config.RestoreKey, ""}} {
		wantRefusal := func(code int16, message *string) {
			t.Helper()
			if code != kerr.InvalidConfig.Code || message == nil || !strings.Contains(*message, "cluster level 2") {
				t.Errorf("%s=%s was answered with code %d", pair[0], pair[1], code)
			}
		}
		created := c.admin(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: "new", NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: pair[0], Value: &pair[1]}},
		}}}).(*kmsg.CreateTopicsResponse).Topics[0]
		wantRefusal(created.ErrorCode, created.ErrorMessage)
		if pair[1] != "" {
			altered := c.admin(setting(metadata.TopicResource("old"), pair[0], pair[1])).(*kmsg.IncrementalAlterConfigsResponse).Resources[0]
			wantRefusal(altered.ErrorCode, altered.ErrorMessage)
		}
	}
	if c.image.Topic("new") != nil || len(c.image.Topic("old").Config) > 0 {
		t.Error("a refused request changed the metadata")
	}
}

// A controller of the first release would refuse every later change to settings that have such a key.
func TestBrokersSettingsForTheBucketAreRefusedAtLevel1(t *testing.T) {
	for _, level := range []int16{metadata.Level1, metadata.Level2} {
		c := newCluster(t, nil)
		c.image = metadata.Empty()
		c.handle(TakeOver{ClusterID: "test", Level: level})
		c.start(1)
		for key, value := range map[string]string{
			config.BackupKey: "false", config.UploadIntervalKey: "1000", "tidemark.remote.deleted.retention.ms": "1", "remote.list.offsets.request.timeout.ms": "1",
			"remote.log.manager.copy.max.bytes.per.second": "1", "remote.log.manager.fetch.max.bytes.per.second": "1", "log.local.retention.ms": "1",
		} {
			altered := c.admin(setting(metadata.ClusterResource(), key, value)).(*kmsg.IncrementalAlterConfigsResponse).Resources[0]
			_, stored := c.image.Config(metadata.ClusterResource())[key]
			known := level == metadata.Level2 || key == "log.local.retention.ms"
			if stored != known || !known && (altered.ErrorCode != kerr.InvalidConfig.Code || !strings.Contains(*altered.ErrorMessage, "cluster level 2")) {
				t.Errorf("at level %d, %s was answered with code %d", level, key, altered.ErrorCode)
			}
		}
	}
}
