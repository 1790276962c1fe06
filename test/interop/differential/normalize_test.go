//go:build interop

package differential

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// incidental reports whether a field may differ between two correct brokers.
func incidental(field string) bool {
	return slices.Contains([]string{
		"Version", "UnknownTags", "ErrorMessage", "ThrottleMillis", "Host", "Port", "ClusterID", "ClientHost", "Documentation",
		"ProducerID", "StartTimestamp",
	}, field)
}

// chosen reports whether a field holds a value of the broker's choice, so that
// only its presence can be compared.
func chosen(field string) bool {
	return slices.Contains([]string{"TopicID", "MemberID", "LeaderID"}, field)
}

// normalize turns a reply into maps and sorted lists of what must agree.
func normalize(reply kmsg.Response) any {
	excuse(reply)
	return plain(reflect.ValueOf(reply), true)
}

// excuse removes the deliberate differences that docs/compatibility.md lists.
func excuse(reply kmsg.Response) {
	switch reply := reply.(type) {
	case *kmsg.CreateTopicsResponse: // Tidemark lacks the settings of features that it lacks.
		for i := range reply.Topics {
			reply.Topics[i].Configs = slices.DeleteFunc(reply.Topics[i].Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
				return c.Source != int8(kmsg.ConfigSourceDynamicTopicConfig)
			})
		}
	case *kmsg.ProduceResponse: // For a retried batch, Kafka gives the producer's time as the log's.
		reply.Topics[0].Partitions[0].LogAppendTime = -1
	case *kmsg.FetchResponse: // Kafka also lists transactions that begin after the records it sends.
		for _, t := range reply.Topics {
			p, last := &t.Partitions[0], int64(-1)
			for b, rest, err := batch.Next(p.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
				last = b.LastOffset()
			}
			p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return a.FirstOffset > last
			})
		}
	case *kmsg.ConsumerGroupHeartbeatResponse: // Tidemark calls members back sooner while their group changes.
		reply.HeartbeatIntervalMillis = min(reply.HeartbeatIntervalMillis, 1)
	case *kmsg.ShareGroupHeartbeatResponse: // Likewise. Epochs only have to rise, and Kafka spends more of them.
		reply.HeartbeatIntervalMillis, reply.MemberEpoch = min(reply.HeartbeatIntervalMillis, 1), min(reply.MemberEpoch, 1)
	case *kmsg.DeleteShareGroupOffsetsResponse: // For a group that has never had offsets, Kafka lists no topic.
		reply.Topics = slices.DeleteFunc(reply.Topics, func(t kmsg.DeleteShareGroupOffsetsResponseTopic) bool {
			return t.ErrorCode == kerr.UnknownTopicOrPartition.Code
		})
	case *kmsg.ShareFetchResponse: // Brokers cut the same records into different ranges.
		for _, t := range reply.Topics {
			p := &t.Partitions[0]
			var single []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord
			for _, r := range p.AcquiredRecords {
				for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
					single = append(single, kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{FirstOffset: offset, LastOffset: offset, DeliveryCount: r.DeliveryCount})
				}
			}
			p.AcquiredRecords = single
		}
	case *kmsg.ShareGroupDescribeResponse:
		for i := range reply.Groups {
			g := &reply.Groups[i]
			g.GroupEpoch, g.AssignmentEpoch = min(g.GroupEpoch, 1), min(g.AssignmentEpoch, 1)
			for k := range g.Members {
				g.Members[k].MemberEpoch = min(g.Members[k].MemberEpoch, 1)
			}
		}
	case *kmsg.DescribeGroupsResponse: // During a rebalance, Kafka shows the assignments from before it.
		for _, g := range reply.Groups {
			for i := range g.Members {
				if g.State != "Stable" {
					g.Members[i].MemberAssignment = nil
				}
			}
		}
	}
}

// differences lists where two normalized replies disagree.
func differences(field string, kafka, tidemark any) (diff []string) {
	theirFields, isMap := kafka.(map[string]any)
	ourFields, alsoMap := tidemark.(map[string]any)
	theirList, _ := kafka.([]any)
	ourList, _ := tidemark.([]any)
	switch {
	case isMap && alsoMap:
		for _, name := range slices.Sorted(maps.Keys(theirFields)) {
			diff = append(diff, differences(name, theirFields[name], ourFields[name])...)
		}
	case len(theirList) > 0 && len(theirList) == len(ourList):
		for i := range theirList {
			diff = append(diff, differences(field, theirList[i], ourList[i])...)
		}
	case !reflect.DeepEqual(kafka, tidemark):
		diff = append(diff, fmt.Sprintf("%s is %v, and Kafka's %v", field, tidemark, kafka))
	}
	return diff
}

func describe(request kmsg.Request) string {
	return fmt.Sprint(plain(reflect.ValueOf(request), false))
}

func plain(v reflect.Value, mask bool) any {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return plain(v.Elem(), mask)
	case reflect.Struct:
		return fields(v, mask)
	case reflect.Slice:
		if data, ok := v.Interface().([]byte); ok {
			return fmt.Sprintf("%q", data)
		}
		var list []any
		for _, element := range v.Seq2() {
			list = append(list, plain(element, mask))
		}
		slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		return list
	default:
		return v.Interface()
	}
}

func fields(v reflect.Value, mask bool) map[string]any {
	out := map[string]any{}
	for field, value := range v.Fields() {
		data, isBytes := value.Interface().([]byte)
		switch name := field.Name; {
		case incidental(name):
		case isBytes && (name == "RecordBatches" || name == "Records"):
			out[name] = batches(data)
		case mask && chosen(name) && value.Kind() != reflect.Int32, name == "TopicID":
			out[name] = !value.IsZero()
		default:
			out[name] = plain(value, mask)
		}
	}
	if strings.HasPrefix(v.Type().Name(), "Share") {
		delete(out, "CurrentLeader") // Clients read it only after a change of leader. Otherwise Kafka leaves it at zero.
	}
	// Beside an error, clients ignore these, and Kafka fills them for some codes only.
	if code, ok := out["ErrorCode"].(int16); ok && code != 0 {
		for _, name := range []string{"HighWatermark", "LastStableOffset", "LogStartOffset"} {
			delete(out, name)
		}
	}
	return out
}

// batches describes whole batches. Kafka may end a reply with a partial one, and
// two compressors give different bytes.
func batches(data []byte) (out []string) {
	for {
		b, rest, err := batch.Next(data)
		if err != nil {
			return out
		}
		data = rest
		if b.Transactional() { // Each broker chose the producer's id, and the time of a marker.
			out = append(out, fmt.Sprintf("offsets %d-%d in a transaction of epoch %d, marker %v", b.BaseOffset(), b.LastOffset(), b.ProducerEpoch(), b.Control()))
			continue
		}
		text := fmt.Sprintf("offsets %d-%d epoch %d %v producer %d/%d/%d max time %d checksum %v:", b.BaseOffset(), b.LastOffset(),
			b.LeaderEpoch(), b.Codec(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.MaxTimestamp(), b.CheckCRC())
		for r, err := range b.Records() {
			if err != nil {
				text += err.Error()
			}
			text += fmt.Sprintf(" %d@%d %q=%d bytes", r.Offset, r.Timestamp, r.Key, len(r.Value))
		}
		out = append(out, text)
	}
}
