package controller

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func TestAListCannotGrowBeyondWhatAReplyCarries(t *testing.T) {
	c := newLoadedCluster(t, 1, []int32{1})
	for broker, want := range []int16{0, kerr.InvalidConfig.Code} {
		var items []string
		for index := range 3000 {
			items = append(items, fmt.Sprintf("%d:%d", index, broker))
		}
		req := setting(metadata.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: "t"}, "leader.replication.throttled.replicas", strings.Join(items, ","))
		req.Resources[0].Configs[0].Op = kmsg.IncrementalAlterConfigOpAppend
		if got := c.admin(req).(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode; got != want {
			t.Errorf("append %d got code %d, want %d", broker, got, want)
		}
	}
}
