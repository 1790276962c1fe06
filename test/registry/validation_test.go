package registry

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func prefixed(e entry) []byte { return []byte{0, 0, 0, 0, byte(e.ID), 0} }

func TestATopicRefusesSchemasThatAreNotItsOwn(t *testing.T) {
	simulate(t, nil, func(c *cluster) {
		// Its partitions are led by all three brokers.
		testkit.CreateTopic(c.t, c.admin(), "orders", 3, 3,
			"tidemark.value.schema.validation=true", "tidemark.key.schema.validation=true", "tidemark.schema.subjects=shop.*,extra")
		testkit.Check(c.t, c.AwaitInSync(testkit.Context(c.t), "orders"))
		producer, u := c.kafka(kgo.ProducerBatchCompression(kgo.ZstdCompression())), c.at(1)
		write := func(name string, want error, r kgo.Record) {
			c.t.Helper()
			for partition := range int32(3) {
				record := r
				record.Topic, record.Partition = "orders", partition
				if err := producer.ProduceSync(testkit.Context(c.t), &record).FirstErr(); !errors.Is(err, want) {
					c.t.Fatalf("%s: got %v, want %v", name, err, want)
				}
			}
		}
		write("before any schema", kerr.InvalidRecord, kgo.Record{Value: prefixed(entry{ID: 1})})
		value := u.register("orders-value", numbered(1))
		write("just registered", nil, kgo.Record{Value: prefixed(value)})
		write("a tombstone", nil, kgo.Record{Key: prefixed(u.register("orders-key", `"int"`))})
		write("by a listed prefix", nil, kgo.Record{Value: prefixed(u.register("shop.Order", numbered(2)))})
		write("by a listed subject", nil, kgo.Record{Value: prefixed(u.register("extra", numbered(3)))})
		foreign := u.register("orders-eu-value", numbered(4))
		write("another topic's", kerr.InvalidRecord, kgo.Record{Value: prefixed(foreign)})
		write("the value's as the key's", kerr.InvalidRecord, kgo.Record{Key: prefixed(value)})
		write("no prefix", kerr.InvalidRecord, kgo.Record{Value: []byte("{}")})
		byGUID := func(e entry) kgo.Record {
			guid, _ := hex.DecodeString("01" + strings.ReplaceAll(e.GUID, "-", ""))
			return kgo.Record{Value: []byte{0}, Headers: []kgo.RecordHeader{{Key: "__value_schema_id", Value: guid}}}
		}
		write("a GUID", nil, byGUID(value))
		write("another topic's GUID", kerr.InvalidRecord, byGUID(foreign))
		u.expect(200, "", "DELETE /subjects/orders-value")
		time.Sleep(1001 * time.Millisecond)
		write("deleted", kerr.InvalidRecord, kgo.Record{Value: prefixed(value)})
	})
}
