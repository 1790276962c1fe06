//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	schemasTopic = "_schemas"
	registryKey  = "tidemark.schema.registry.listen"
)

func startWithRegistry(t *testing.T) *cluster {
	return start(t, testkit.Options{Properties: smallInternalTopics(), Configure: func(n *testkit.Node) {
		address, err := n.Reserve()
		testkit.Check(t, err)
		n.Properties[registryKey] = address
	}})
}

// registries returns every node's URL, starting from one.
func (c *cluster) registries(first *testkit.Node) (urls []string) {
	for i := range c.Nodes {
		urls = append(urls, "http://"+c.Nodes[(int(first.ID)-1+i)%len(c.Nodes)].Properties[registryKey])
	}
	return urls
}

// schemaClient starts a client that writes {"item":{"sku":VALUE}}, with a newer schema each time.
// The first URL is of the node that will be killed.
type schemaClient func(s *session, urls []string, format string) sendFunc

func confluentSerializers(s *session, urls []string, format string) sendFunc {
	return pythonClient("use_schemas.py", strings.Join(urls, ","), format)(s)
}

// kafkajsRegistry can be given only one URL.
func kafkajsRegistry(s *session, urls []string, format string) sendFunc {
	return s.node([]string{"REGISTRY=" + urls[1], "FORMAT=" + format}, "schemas.cjs", s.Bootstrap())
}

func TestSerializersGoOnWhenTheRegistrysLeaderDies(t *testing.T) {
	for name, start := range map[string]schemaClient{
		"confluent-kafka/avro": confluentSerializers, "confluent-kafka/protobuf": confluentSerializers, "confluent-kafka/json": confluentSerializers,
		"kafkajs/avro": kafkajsRegistry, "kafkajs/json": kafkajsRegistry, "franz-go/json": franzRegistry,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			library, format, _ := strings.Cut(name, "/")
			s := &session{
				cluster: startWithRegistry(t), acked: map[string]string{}, read: map[string]bool{},
				library: client{idempotent: library != "kafkajs", codecs: []string{"none", "none"}},
			}
			testkit.CreateTopic(t, s.admin, topic, 3, -1, "tidemark.value.schema.validation=true")
			s.tidemark("", "schemas", "compatibility", topic+"-value", "BACKWARD") // This creates the registry's topic.
			leader := s.leader(schemasTopic)
			s.send = start(s, s.registries(leader), format)
			s.write()
			s.awaitConsumer()
			s.lose(leader)

			// The client reads what the command writes, and the command what the client wrote.
			produce := []string{"produce", "--topic", topic, "--value-subject", topic + "-value"}
			if format == "protobuf" {
				produce = append(produce, "--value-message", "Shop.Order")
			}
			s.tidemark(`{"item":{"sku":"typed"}}`, produce...)
			s.acked["typed"] = ""
			s.awaitConsumer()
			printed := s.tidemark("", "consume", "--topic", topic, "--from-beginning", "--max-messages", fmt.Sprint(s.size(topic)))
			for value := range s.acked {
				if !strings.Contains(printed, `{"item":{"sku":"`+value+`"}`) {
					t.Fatalf("consume did not decode %.10s; it printed %.300q", value, printed)
				}
			}
		})
	}
}

func (c *cluster) tidemark(input string, args ...string) string {
	c.t.Helper()
	binary, err := testkit.Binary(c.t.Context())
	testkit.Check(c.t, err)
	cmd := testkit.Command(testkit.Context(c.t), slices.Concat([]string{binary}, args, []string{"--bootstrap-server", c.Bootstrap()})...)
	cmd.Stdin = strings.NewReader(input)
	return testkit.Run(c.t, cmd).OK(c.t)
}

func franzRegistry(s *session, urls []string, _ string) sendFunc {
	registry, err := sr.NewClient(sr.URLs(urls...))
	testkit.Check(s.t, err)
	var header sr.ConfluentHeader
	consumer := s.Connect(s.t, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.GreedyAutoCommit(), kgo.AutoCommitInterval(commitInterval))
	s.keepConsuming(func(ctx context.Context) error {
		fetches := consumer.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			var order struct{ Item struct{ SKU string } }
			id, data, err := header.DecodeID(r.Value)
			schema, findErr := registry.SchemaByID(ctx, id)
			if err = errors.Join(err, findErr, json.Unmarshal(data, &order)); err != nil || len(schema.References) != 1 {
				return fmt.Errorf("the schema %+v: %w", schema, err)
			}
			s.noteRead(order.Item.SKU)
		}
		return fetches.Err()
	})
	_, err = registry.CreateSchema(testkit.Context(s.t), "item", sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"object"}`})
	testkit.Check(s.t, err)
	producer, properties := s.Connect(s.t, kgo.DefaultProduceTopic(topic)), `"item":{"$ref":"item.json"}`
	return func(_ string, values []string) error {
		properties += fmt.Sprintf(`,"f%d":{}`, len(properties))
		created, err := registry.CreateSchema(testkit.Context(s.t), topic+"-value", sr.Schema{
			Type: sr.TypeJSON, Schema: `{"properties":{` + properties + `},"additionalProperties":false}`,
			References: []sr.SchemaReference{{Name: "item.json", Subject: "item", Version: 1}},
		})
		if err != nil {
			return err
		}
		var records []*kgo.Record
		for _, value := range values {
			prefix, _ := header.AppendEncode(nil, created.ID, nil)
			records = append(records, kgo.SliceRecord(fmt.Appendf(prefix, `{"item":{"sku":%q}}`, value)))
		}
		return producer.ProduceSync(testkit.Context(s.t), records...).FirstErr()
	}
}

// TestFranzGoAdministersTheRegistry uses the calls that serializers do not.
func TestFranzGoAdministersTheRegistry(t *testing.T) {
	t.Parallel()
	c, ctx := startWithRegistry(t), testkit.Context(t)
	registry, err := sr.NewClient(sr.URLs(c.registries(c.Node(1))...))
	testkit.Check(t, err)
	gives := func(want string) func(any, error) {
		return func(got any, err error) {
			t.Helper()
			if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
				got, err = fmt.Sprint("error ", refusal.ErrorCode), nil
			}
			if text := fmt.Sprintf("%+v", got); err != nil || !strings.Contains(text, want) {
				t.Errorf("got %s (%v), want %s", text, err, want)
			}
		}
	}
	item := sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Item { string sku = 1; }`}
	order := sr.Schema{
		Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "item.proto"; message Order { Item item = 1; }`,
		References: []sr.SchemaReference{{Name: "item.proto", Subject: "shop/item", Version: 1}},
	}
	broken := sr.Schema{Type: sr.TypeProtobuf, Schema: strings.Replace(item.Schema, "string", "int32", 1)}
	gives("[AVRO PROTOBUF JSON]")(registry.SupportedTypes(ctx))
	gives("Version:1 ID:1")(registry.CreateSchema(ctx, "shop/item", item))
	gives("Version:1 ID:2")(registry.CreateSchema(ctx, "order", order))
	gives("Version:1 ID:2")(registry.LookupSchema(ctx, "order", order))
	gives("error 409")(registry.CreateSchema(ctx, "shop/item", broken))
	gives("Is:false Messages:[The new schema")(registry.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), "shop/item", -1, broken))
	gives("[order shop/item]")(registry.Subjects(ctx))
	gives("Subject:order")(registry.SchemaReferences(ctx, "shop/item", 1))
	gives("Subject:order")(registry.SchemaUsagesByID(ctx, 2))
	gives("message Item")(registry.SchemaTextByVersion(ctx, "shop/item", -1))
	gives("Subject:shop/item")(registry.AllSchemas(ctx))
	gives("Level:FULL")(registry.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull}, "order"), nil)
	gives("Level:FULL")(registry.Compatibility(ctx, "order"), nil)
	gives("Err:<nil>")(registry.ResetCompatibility(ctx, "order"), nil)
	gives("Mode:IMPORT")(registry.SetMode(ctx, sr.ModeImport, "old"), nil)
	gives("Version:4 ID:40")(registry.CreateSchemaWithIDAndVersion(ctx, "old", sr.Schema{Schema: `"int"`}, 40, 4))
	gives("Err:<nil>")(registry.ResetMode(ctx, "old"), nil)
	gives("Mode:READWRITE")(registry.Mode(ctx), nil)
	gives("error 42206")(registry.DeleteSubject(ctx, "shop/item", sr.SoftDelete))
	gives("<nil>")(nil, registry.DeleteSchema(ctx, "order", 1, sr.SoftDelete))
	gives("[1]")(registry.DeleteSubject(ctx, "order", sr.HardDelete))
	gives("error 40403")(registry.SchemaByID(ctx, 2))
}
