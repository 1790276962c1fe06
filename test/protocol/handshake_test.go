package protocol

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestANewerClientIsToldWhichVersionToRetry(t *testing.T) {
	c := connect(t)
	c.sendRaw(kmsg.ApiVersions.Int16(), 999, 0, 0xde, 0xad, 0xbe, 0xef)
	var refusal kmsg.ApiVersionsResponse
	c.receive(&refusal)
	c.expectCode("version 999", refusal.ErrorCode, kerr.UnsupportedVersion)
	if keys := refusal.ApiKeys; len(keys) != 1 || keys[0].ApiKey != 18 || keys[0].MaxVersion != 5 {
		t.Errorf("the refusal lists %+v", keys)
	}
	c.expectCode("the retry", ask[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{}).ErrorCode, nil)
}

// Every advertised version must decode and answer, even with nothing filled in.
func TestEveryAdvertisedVersionIsServed(t *testing.T) {
	c := connect(t)
	for _, api := range ask[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{}).ApiKeys {
		if newest, known := kversion.V4_4_0().LookupMaxKeyVersion(api.ApiKey); !known || api.MaxVersion > newest {
			t.Errorf("%s %d is advertised, which Kafka does not have", kmsg.NameForKey(api.ApiKey), api.MaxVersion)
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			t.Run(fmt.Sprint(kmsg.NameForKey(api.ApiKey), version), func(t *testing.T) {
				c := dial(t, c.cluster, 1)
				req := kmsg.RequestForKey(api.ApiKey)
				req.SetVersion(version)
				produce, producing := req.(*kmsg.ProduceRequest)
				if producing {
					produce.Acks = 1
				}
				if c.send(req); producing && version < 3 {
					c.expectClosed() // advertised only so that librdkafka compresses
				} else if id := c.receive(req.ResponseKind()); id != 1 {
					t.Errorf("the reply has correlation id %d", id)
				}
			})
		}
	}
}

func topicsOf(resp *kmsg.MetadataResponse) (names []string) {
	for _, t := range resp.Topics {
		names = append(names, *t.Topic)
	}
	return names
}

func TestMetadataTellsEmptyFromNull(t *testing.T) {
	c := connect(t)
	c.create("a", 1)
	for _, tc := range []struct {
		version int16
		topics  []kmsg.MetadataRequestTopic
		want    []string
	}{
		{0, []kmsg.MetadataRequestTopic{}, []string{"a"}},
		{1, []kmsg.MetadataRequestTopic{}, nil},
		{1, nil, []string{"a"}},
		{13, []kmsg.MetadataRequestTopic{}, nil},
	} {
		resp := ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: tc.version, Topics: tc.topics})
		if !slices.Equal(topicsOf(resp), tc.want) || len(resp.Brokers) != 1 {
			t.Errorf("version %d with %#v: topics %v, brokers %v", tc.version, tc.topics, topicsOf(resp), resp.Brokers)
		}
	}

	// librdkafka asks for all topics with three bytes too many.
	c.sendRaw(kmsg.Metadata.Int16(), 12, 0, 0, 0, 0, 0, 1, 0, 0)
	resp := &kmsg.MetadataResponse{Version: 12}
	if c.receive(resp); !slices.Equal(topicsOf(resp), []string{"a"}) {
		t.Errorf("librdkafka's request got %v", topicsOf(resp))
	}
}

func TestMetadataCreatesOnlyWhatItMay(t *testing.T) {
	c := connect(t)
	for _, tc := range []struct {
		topic string
		allow bool
		want  *kerr.Error
	}{
		{"unwanted", false, kerr.UnknownTopicOrPartition},
		{"wanted", true, nil},
		{"../escape", true, kerr.InvalidTopicException},
	} {
		req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: tc.allow, Topics: []kmsg.MetadataRequestTopic{{Topic: &tc.topic}}}
		code := ask[*kmsg.MetadataResponse](c, req).Topics[0].ErrorCode
		for tc.want == nil && code == kerr.UnknownTopicOrPartition.Code { // creation outlasted the broker's short wait
			code = ask[*kmsg.MetadataResponse](c, req).Topics[0].ErrorCode
		}
		c.expectCode(tc.topic, code, tc.want)
	}
	if all := topicsOf(ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: 12})); !slices.Equal(all, []string{"wanted"}) {
		t.Errorf("the topics are %v", all)
	}
}

func TestTopicPartitionsComeInPages(t *testing.T) {
	c := connect(t)
	c.create("a", 3)
	c.create("b", 1)
	c.create("c", 2)
	var pages []string
	for req := (&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2}); ; {
		resp := ask[*kmsg.DescribeTopicPartitionsResponse](c, req)
		page := ""
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				page += fmt.Sprint(*topic.Topic, p.Partition)
			}
		}
		if pages = append(pages, page); resp.NextCursor == nil {
			break
		}
		req.Cursor = (*kmsg.DescribeTopicPartitionsRequestCursor)(resp.NextCursor)
	}
	if !slices.Equal(pages, []string{"a0a1", "a2b0", "c0c1"}) {
		t.Errorf("the pages are %v", pages)
	}
}

func TestAMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	bystander := connect(t)
	for name, offend := range map[string]func(*conn){
		"negative length": func(c *conn) { _, _ = c.Write([]byte{0xff, 0xff, 0xff, 0xff}) },
		"HTTP":            func(c *conn) { _, _ = c.Write([]byte("GET / HTTP/1.1\r\n\r\n")) },
		"short header":    func(c *conn) { _, _ = c.Write([]byte{0, 0, 0, 2, 0, 3}) },
		"unknown key":     func(c *conn) { c.sendRaw(999, 0) },
		"unknown version": func(c *conn) { c.sendRaw(kmsg.Metadata.Int16(), 99, 0) },
		"cut body":        func(c *conn) { c.sendRaw(kmsg.Produce.Int16(), 3, 0xff, 0xff, 0) },
		"huge count":      func(c *conn) { c.sendRaw(kmsg.Metadata.Int16(), 1, 0x7f, 0xff, 0xff, 0xff) },
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, bystander.cluster, 1)
			offend(c)
			c.expectClosed()
		})
	}
	bystander.expectCode("afterwards", bystander.create("a", 1).ErrorCode, nil)
}
