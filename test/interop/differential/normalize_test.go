//go:build interop

package differential

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/batch"
)

// incidental reports whether a field may differ between two correct brokers.
func incidental(field string) bool {
	return slices.Contains([]string{
		"Version", "UnknownTags", "ErrorMessage", "ThrottleMillis", "Host", "Port", "ClusterID", "ClientHost", "Documentation",
	}, field)
}

// chosen reports whether a field holds a value of the broker's choice, so that
// only its presence can be compared.
func chosen(field string) bool {
	return slices.Contains([]string{"TopicID", "MemberID", "LeaderID"}, field)
}

// normalize turns a reply into maps and sorted lists of what must agree.
func normalize(reply kmsg.Response) any {
	if created, ok := reply.(*kmsg.CreateTopicsResponse); ok {
		// Tidemark lacks the settings of features that it lacks.
		for i := range created.Topics {
			created.Topics[i].Configs = slices.DeleteFunc(created.Topics[i].Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
				return c.Source != int8(kmsg.ConfigSourceDynamicTopicConfig)
			})
		}
	}
	return plain(reflect.ValueOf(reply), true)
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
