package quorum_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// replaceBetweenCopies sends a request about topic t through broker 9. The reply is
// lost, and t is a new topic by the time that the broker sends it again.
func (c *cluster) replaceBetweenCopies(request kmsg.Request, done func(*metadata.Image) bool) (*metadata.Image, kmsg.Response, error) {
	c.define(9, "broker")
	c.startReady(9)
	c.create(9, "t", 1, 1)
	leader := c.leader()
	c.net.SetDelay(c.nodes[leader].host, "n9", 200*time.Millisecond)
	var response kmsg.Response
	result := make(chan error, 1)
	go func() {
		var err error
		request.SetVersion(request.MaxVersion())
		response, err = c.nodes[9].client.Do(c.within(20*time.Second), request)
		result <- err
	}()
	c.eventually(2*time.Second, "the commit", c.seenBy([]int32{leader}, done))
	_, err := c.nodes[leader].client.Do(c.within(time.Second), &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})
	c.must(err)
	c.create(leader, "t", 1, 1)
	c.net.Cut(c.nodes[leader].host, "n9")
	err = <-result
	time.Sleep(time.Second)
	return c.nodes[leader].image.Load(), response, err
}

func TestAResentDeletionSparesTheNextTopicOfThatName(t *testing.T) {
	running(t, 3, func(c *cluster) {
		request := &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}}
		image, response, err := c.replaceBetweenCopies(request, func(image *metadata.Image) bool { return image.Topic("t") == nil })
		c.must(err)
		c.must(kerr.ErrorForCode(response.(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode))
		if image.Topic("t") == nil {
			t.Error("the new topic was deleted")
		}
	})
}

func TestAResentSettingSparesTheNextTopicOfThatName(t *testing.T) {
	running(t, 3, func(c *cluster) {
		request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("1")}},
		}}}
		set := func(image *metadata.Image) bool {
			return image.Config(metadata.TopicResource("t"))["retention.ms"] != ""
		}
		if image, _, err := c.replaceBetweenCopies(request, set); set(image) || !errors.Is(err, kerr.UnknownTopicID) {
			t.Errorf("the request got %v, and the new topic has the settings %v", err, image.Config(metadata.TopicResource("t")))
		}
	})
}
