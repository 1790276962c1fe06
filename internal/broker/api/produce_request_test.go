package api

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func FuzzProduceIsDecodedAsKmsgDoes(f *testing.F) {
	var tags kmsg.Tags
	tags.Set(7, []byte("unknown"))
	route := produceRoute()
	for version := route.min; version <= route.max; version++ {
		req := kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 5, UnknownTags: tags, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "a", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{
				{Partition: 3, Records: []byte("records"), UnknownTags: tags}, {Partition: -1},
			}},
			{Topic: "empty", TopicID: [16]byte{2}, UnknownTags: tags},
			{Topic: "a", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte{}}}},
		}}
		f.Add(version, req.AppendTo(nil))
		req.TransactionID = new("transfer")
		body := req.AppendTo(nil)
		f.Add(version, body)
		f.Add(version, body[:len(body)-1])
		f.Add(version, body[:len(body)/2])
	}
	f.Fuzz(func(t *testing.T, version int16, body []byte) {
		version = min(max(version, route.min), route.max)
		theirs, ours := kmsg.ProduceRequest{Version: version}, produceRequest{}
		wantErr, err := theirs.ReadFrom(body), ours.decode(version, body, metadata.Empty())
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, and kmsg %v", err, wantErr)
		}
		if err != nil {
			return
		}
		want := produceRequest{transactionalID: theirs.TransactionID, acks: theirs.Acks, timeoutMillis: theirs.TimeoutMillis, in: ours.in}
		for _, topic := range theirs.Topics {
			ref := topicRef{topic.Topic, topic.TopicID}
			want.topics = append(want.topics, producedTopic{ref, len(topic.Partitions)})
			for _, p := range topic.Partitions {
				want.batches = append(want.batches, producedBatch{partitionRef{ref, p.Partition}, p.Records})
			}
		}
		if !reflect.DeepEqual(ours, want) {
			t.Errorf("got %+v, want %+v", ours, want)
		}
	})
}

func TestATopicsNameOutlivesItsProduceRequest(t *testing.T) {
	body := (&kmsg.ProduceRequest{Version: 12, Topics: []kmsg.ProduceRequestTopic{{Topic: "orders"}}}).AppendTo(nil)
	var req produceRequest
	err := req.decode(12, body, metadata.Empty())
	copy(body, bytes.Repeat([]byte("x"), len(body)))
	if want := []producedTopic{{topicRef: named("orders")}}; err != nil || !slices.Equal(req.topics, want) {
		t.Errorf("got %+v, %v; want %+v", req.topics, err, want)
	}
}
