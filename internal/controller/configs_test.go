package controller

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

func TestReplacingAllSettingsKeepsATopicMirrored(t *testing.T) {
	topic, claim := metadata.TopicResource("orders"), config.Mirror{Stage: config.MirrorCopying, Source: "elsewhere"}.String()
	image, _ := metadata.Empty().Apply([]metadata.Record{
		&metadata.TopicRecord{Name: "orders", ID: [16]byte{1}},
		&metadata.ConfigRecord{Resource: topic, Config: map[string]string{config.MirrorKey: claim, "segment.ms": "1000"}},
	})
	edit := configEdit{resource: topic, replace: true, ops: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("5")}}}
	got, err := edit.result(image)
	if want := map[string]string{config.MirrorKey: claim, "retention.ms": "5"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
