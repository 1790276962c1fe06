package audit

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func newLog() *Log { return New(1, slog.New(slog.DiscardHandler)) }

func lines(l *Log) (all []string) {
	for _, e := range l.Recent() {
		all = append(all, fmt.Sprint(e.Outcome, " ", e.Resource, " ", e.Detail))
	}
	slices.Sort(all)
	return all
}

func TestAFloodIsBoundedAndHidesNobodyElse(t *testing.T) {
	l := newLog()
	refuse := func(by Actor, topic any) {
		l.Refused(by, "Metadata", kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, fmt.Sprint(topic))
	}
	for i := range 3 * keptEntries {
		refuse(Actor{User: "flood", Host: "a", ClientID: fmt.Sprint(i)}, i)
	}
	refuse(Actor{User: "ann", Host: "a"}, "salaries")
	for i := range 3 * keptEntries {
		l.LoginFailed(SASL, fmt.Sprint("host-", i), "CLIENT", "wrong password")
	}
	counts := map[string]int{}
	for _, e := range l.Recent() {
		counts[e.User]++
	}
	if counts["flood"] != maxPerWindow || counts["ann"] != 1 || len(l.repeats[status.LoginFailed].written) != 2*maxPerWindow {
		t.Errorf("the entries by user are %v", counts)
	}
}

func TestClientsOrdinaryWorkPushesOutNoChange(t *testing.T) {
	l := newLog()
	l.Changed(Actor{}, "DeleteTopics", "Topic:orders", "deleted")
	for offset := range int64(keptEntries) {
		l.Request(Actor{}, metadata.Empty(), &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: "app-counts-repartition", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
		}}, new(kmsg.DeleteRecordsResponse))
		l.Request(Actor{}, metadata.Empty(), &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "new"}}}, nil)
	}
	want := []string{"done Topic:app-counts-repartition partition 0", "done Topic:orders deleted", "unknown Topic:new created"}
	if got := lines(l); !slices.Equal(got, want) {
		t.Errorf("the log has %.400s", fmt.Sprint(got))
	}
}

func TestAnEntrySaysOnlyWhatWasDone(t *testing.T) {
	failed := kerr.TopicAuthorizationFailed.Code
	for _, tc := range []struct {
		req  kmsg.Request
		resp kmsg.Response
		want string
	}{
		{
			&kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "a"}, {Topic: "b"}}},
			&kmsg.OffsetDeleteResponse{Topics: []kmsg.OffsetDeleteResponseTopic{
				{Partitions: []kmsg.OffsetDeleteResponseTopicPartition{{ErrorCode: kerr.GroupSubscribedToTopic.Code}}},
				{Partitions: []kmsg.OffsetDeleteResponseTopicPartition{{}, {ErrorCode: kerr.UnknownTopicOrPartition.Code}}},
			}},
			"[done Group:g offsets of b]",
		}, {
			&kmsg.AlterShareGroupOffsetsRequest{GroupID: "g", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{Topic: "a"}}},
			&kmsg.AlterShareGroupOffsetsResponse{Topics: []kmsg.AlterShareGroupOffsetsResponseTopic{
				{Partitions: []kmsg.AlterShareGroupOffsetsResponseTopicPartition{{ErrorCode: failed}}},
			}},
			"[]",
		}, {
			&kmsg.DeleteShareGroupOffsetsRequest{GroupID: "g", Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: "a"}, {Topic: "b"}}},
			&kmsg.DeleteShareGroupOffsetsResponse{Topics: []kmsg.DeleteShareGroupOffsetsResponseTopic{{}, {ErrorCode: failed}}},
			"[done Group:g offsets of a]",
		}, {
			&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "request_percentage", Value: 0.5}},
			}}},
			new(kmsg.AlterClientQuotasResponse),
			"[done Quota:user=<default> set request_percentage=0.5]",
		},
	} {
		l := newLog()
		if l.Request(Actor{}, metadata.Empty(), tc.req, tc.resp); fmt.Sprint(lines(l)) != tc.want {
			t.Errorf("%s: got %v, want %s", kmsg.NameForKey(tc.req.Key()), lines(l), tc.want)
		}
	}
}
