//go:build interop

package differential

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const barrierTopic = "barrier"

// broker sends requests exactly as given, where a client would route, retry and
// choose versions.
type broker struct {
	addr     string
	conn     net.Conn
	admin    *kadm.Client
	barriers int
}

func connect(t *testing.T, c *testkit.Cluster) *broker {
	client, err := c.Client(kgo.MetadataMinAge(10 * time.Millisecond))
	testkit.Check(t, err)
	b := &broker{addr: c.Node(1).Addr, admin: kadm.NewClient(client)}
	t.Cleanup(func() {
		client.Close()
		b.hangUp()
	})
	ctx := testkit.Context(t)
	testkit.CreateTopic(t, b.admin, barrierTopic, 1, 1)
	// The first use of a group creates and loads the topic of offsets.
	var offsets kadm.Offsets
	offsets.AddOffset(barrierTopic, 0, 0, -1)
	testkit.Check(t, testkit.Await(ctx, func() error { return b.admin.CommitAllOffsets(ctx, barrierTopic, offsets) }))
	// Likewise for transactions.
	testkit.Check(t, testkit.Await(ctx, func() error {
		request := kmsg.InitProducerIDRequest{TransactionalID: new(barrierTopic), TransactionTimeoutMillis: timeoutMillis, ProducerID: -1, ProducerEpoch: -1}
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.ErrorCode)
	}))
	return b
}

func (b *broker) hangUp() {
	if b.conn != nil {
		b.conn.Close()
		b.conn = nil
	}
}

func (b *broker) do(request kmsg.Request) (reply kmsg.Response, err error) {
	if b.conn == nil {
		if b.conn, err = net.Dial("tcp", b.addr); err != nil {
			return nil, err
		}
	}
	body, err := b.exchange(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, request, 1))
	if err != nil {
		b.hangUp()
		return nil, err
	}
	header := 4 // The correlation id, and if flexible an empty set of tags.
	if request.IsFlexible() {
		header++
	}
	reply = request.ResponseKind()
	return reply, reply.ReadFrom(body[header:])
}

func (b *broker) exchange(frame []byte) ([]byte, error) {
	var size uint32
	_, err := b.conn.Write(frame)
	if err = errors.Join(err, b.conn.SetDeadline(time.Now().Add(time.Minute)), binary.Read(b.conn, binary.BigEndian, &size)); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(b.conn, body)
	return body, errors.Join(err, b.conn.SetDeadline(time.Time{}))
}

// settle returns once the broker acts on all committed metadata. Kafka answers
// before then. It shows a change before acting on it, but takes changes in order,
// so seeing two more proves that it has finished with all before them.
func (b *broker) settle(t *testing.T) {
	ctx := testkit.Context(t)
	for range 2 {
		b.barriers++
		value := strconv.Itoa(1000 + b.barriers)
		_, err := b.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "delete.retention.ms", Value: &value}}, barrierTopic)
		testkit.Check(t, err)
		testkit.Check(t, testkit.Await(ctx, func() error {
			described, err := b.admin.DescribeTopicConfigs(ctx, barrierTopic)
			for _, topic := range described {
				for _, c := range topic.Configs {
					if c.Key == "delete.retention.ms" && c.MaybeValue() == value {
						return nil
					}
				}
			}
			return errors.Join(errors.New("the change is not visible"), err)
		}))
	}
}
