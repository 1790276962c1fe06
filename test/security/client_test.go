package security

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// client is one connection, which never retries.
type client struct {
	*wire.Client
	*cluster
}

const clientHost = "192.0.2.1"

// dial connects with the properties of a Kafka client. The key "host" says from where.
func (c *cluster) dial(address string, settings ...props) (client, error) {
	c.t.Helper()
	all := authtest.Merge(props{"host": clientHost}, authtest.Merge(settings...))
	security, err := auth.NewClient(auth.Properties{Values: all})
	testkit.Check(c.t, err)
	conn, err := security.Dialer(c.net.Host(all["host"]), all["client.id"]).Dial(testkit.Context(c.t), address)
	if err == nil {
		c.t.Cleanup(conn.Close)
	}
	return client{conn, c}, err
}

func (c *cluster) connect(address string, settings ...props) client {
	c.t.Helper()
	conn, err := c.dial(address, settings...)
	testkit.Check(c.t, err)
	return conn
}

// tryConnect returns why a client with these settings is not served, if it is not.
func (c *cluster) tryConnect(address string, settings ...props) error {
	c.t.Helper()
	conn, err := c.dial(address, settings...)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.ping()
}

func login(mechanism, user string) props {
	return props{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism, "sasl.jaas.config": authtest.JAAS(mechanism, user)}
}

// as connects to a cluster withACLs.
func (c *cluster) as(user string, more ...props) client {
	c.t.Helper()
	return c.connect(brokerAt(1), append([]props{login("PLAIN", user)}, more...)...)
}

func (c client) ping() error {
	_, err := c.Do(testkit.Context(c.t), &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}})
	return err
}

func (c client) ask(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	resp, err := c.Do(testkit.Context(c.t), req)
	testkit.Check(c.t, err)
	return resp
}

// expect sends a request, and checks that its reply has that error, or none.
func (c client) expect(req kmsg.Request, want error) kmsg.Response {
	c.t.Helper()
	resp := c.ask(req)
	if got := errorsIn(resp); !errors.Is(errors.Join(got...), want) {
		c.t.Fatalf("%s: got %v, want %v", kmsg.NameForKey(req.Key()), got, want)
	}
	return resp
}

// expectClosed checks that a request is answered by closing the connection.
func (c client) expectClosed(req kmsg.Request) {
	c.t.Helper()
	if resp, err := c.Do(testkit.Context(c.t), req); err == nil || errors.Is(err, context.DeadlineExceeded) {
		c.t.Fatalf("%s v%d: the connection stayed open: %+v, %v", kmsg.NameForKey(req.Key()), req.GetVersion(), resp, err)
	}
}

// errorsIn returns the errors at every depth of a reply.
func errorsIn(resp kmsg.Response) (errs []error) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case reflect.Struct:
			for field, value := range v.Fields() {
				if field.Name == "ErrorCode" && value.Int() != 0 {
					errs = append(errs, kerr.ErrorForCode(int16(value.Int())))
				}
				walk(value)
			}
		}
	}
	walk(reflect.ValueOf(resp).Elem())
	return errs
}

// eventually repeats a request until its reply has no error.
func (c client) eventually(req kmsg.Request) (resp kmsg.Response) {
	c.t.Helper()
	c.await("a good reply to "+kmsg.NameForKey(req.Key()), func() bool {
		resp = c.ask(req)
		return errorsIn(resp) == nil
	})
	return resp
}

func createRequest(topic string, partitions int32) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1}}}
}

func (c client) create(topics ...string) {
	c.t.Helper()
	for _, topic := range topics {
		c.expect(createRequest(topic, 1), nil)
	}
}

func batchOf(codec batch.Codec, producer *batch.Producer, size int) []byte {
	builder := batch.Builder{Codec: codec, Producer: producer}
	builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, size)})
	return builder.Build()
}

func produceRequest(topic string, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: -1, TimeoutMillis: 30_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}}
}

// write is a request with one record of that size.
func write(topic string, size int) *kmsg.ProduceRequest {
	return produceRequest(topic, batchOf(batch.Uncompressed, nil, size))
}

// read is a request for partition 0 from its start.
func read(topic string) *kmsg.FetchRequest {
	asked, req := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
	asked.PartitionMaxBytes, req.Version, req.ReplicaID = 50<<20, 12, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	return req
}

type acl = kmsg.CreateACLsRequestCreation

// The kinds of resource.
const (
	onTopic       = kmsg.ACLResourceTypeTopic
	onGroup       = kmsg.ACLResourceTypeGroup
	onTransaction = kmsg.ACLResourceTypeTransactionalId
	onCluster     = kmsg.ACLResourceTypeCluster
)

// allow returns an ACL for any host. A name that ends in a dash is a prefix.
func allow(user string, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) acl {
	pattern := kmsg.ACLResourcePatternTypeLiteral
	if name[len(name)-1] == '-' {
		pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	return acl{ResourceType: kind, ResourceName: name, ResourcePatternType: pattern,
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow}
}

func deny(user string, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) acl {
	a := allow(user, op, kind, name)
	a.PermissionType = kmsg.ACLPermissionTypeDeny
	return a
}

// setACLs replaces all ACLs.
func (c client) setACLs(acls ...acl) {
	c.t.Helper()
	c.expect(&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}}, nil)
	c.expect(&kmsg.CreateACLsRequest{Version: 3, Creations: acls}, nil)
}

// topics returns the names that the client can see.
func (c client) topics() (names []string) {
	c.t.Helper()
	for _, t := range c.ask(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Topics {
		names = append(names, *t.Topic)
	}
	slices.Sort(names)
	return names
}
