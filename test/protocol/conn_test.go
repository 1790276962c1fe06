package protocol

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// conn is a bare connection that shares no code with the broker's framing.
type conn struct {
	net.Conn
	t       *testing.T
	cluster *tidemarktest.Cluster
	sent    int32
}

// connect starts a broker of the test's own, and connects to it.
func connect(t *testing.T) *conn {
	t.Helper()
	t.Parallel()
	return dial(t, tidemarktest.Start(t, tidemarktest.Config{Brokers: 1}), 1)
}

func dial(t *testing.T, cluster *tidemarktest.Cluster, broker int32) *conn {
	t.Helper()
	socket, err := net.Dial("tcp", cluster.Addrs()[broker-1])
	c := &conn{Conn: socket, t: t, cluster: cluster}
	c.check(err)
	t.Cleanup(func() { socket.Close() })
	c.check(socket.SetDeadline(time.Now().Add(time.Minute)))
	return c
}

func (c *conn) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *conn) send(req kmsg.Request) {
	c.t.Helper()
	c.sent++
	_, err := c.Write(new(kmsg.RequestFormatter).AppendRequest(nil, req, c.sent))
	c.check(err)
}

// sendRaw sends a header with a null client id, and then the given bytes.
func (c *conn) sendRaw(key, version int16, rest ...byte) {
	c.t.Helper()
	c.sent++
	frame := binary.BigEndian.AppendUint32(nil, uint32(10+len(rest)))
	frame = binary.BigEndian.AppendUint16(frame, uint16(key))
	frame = binary.BigEndian.AppendUint16(frame, uint16(version))
	frame = binary.BigEndian.AppendUint32(frame, uint32(c.sent))
	_, err := c.Write(append(append(frame, 0xff, 0xff), rest...))
	c.check(err)
}

// receive reads the next reply into resp, and returns its correlation id.
func (c *conn) receive(resp kmsg.Response) int32 {
	c.t.Helper()
	var size uint32
	c.check(binary.Read(c, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	c.check(err)
	body := frame[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	c.check(resp.ReadFrom(body))
	return int32(binary.BigEndian.Uint32(frame))
}

func ask[Resp kmsg.Response](c *conn, req kmsg.Request) Resp {
	c.t.Helper()
	c.send(req)
	resp := req.ResponseKind()
	c.receive(resp)
	return resp.(Resp)
}

func (c *conn) expectClosed() {
	c.t.Helper()
	n, err := c.Read(make([]byte, 1))
	if timeout, ok := err.(net.Error); n > 0 || (ok && timeout.Timeout()) { //nolint:errorlint // Read does not wrap it.
		c.t.Errorf("the connection is still open: read %d bytes, %v", n, err)
	}
}

func (c *conn) expectCode(what string, got int16, want *kerr.Error) {
	c.t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		c.t.Errorf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

func (c *conn) create(topic string, partitions int32, configs ...kmsg.CreateTopicsRequestTopicConfig) kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	return ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1, Configs: configs},
	}}).Topics[0]
}

func produceRequest(topic string, partition int32, acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

func (c *conn) produce(topic string, partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.ProduceResponse](c, produceRequest(topic, partition, -1, records)).Topics[0].Partitions[0]
}

// build returns a batch with one record of the value for each timestamp.
func build(builder batch.Builder, value string, timestamps ...int64) batch.Batch {
	for _, timestamp := range timestamps {
		builder.Add(batch.Record{Timestamp: timestamp, Value: []byte(value)})
	}
	return builder.Build()
}

func plain(value string) batch.Batch { return build(batch.Builder{}, value, time.Now().UnixMilli()) }

// fetchRequest asks for the topic's partitions 0, 1 and so on, from these offsets.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.Topics = 12, -1, []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = int32(i), offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, asked)
	}
	return req
}

// fetch returns the partitions of a reply, in its order.
func (c *conn) fetch(req *kmsg.FetchRequest) (answers []kmsg.FetchResponseTopicPartition) {
	c.t.Helper()
	resp := ask[*kmsg.FetchResponse](c, req)
	c.check(kerr.ErrorForCode(resp.ErrorCode))
	if resp.SessionID != 0 {
		req.SessionID, req.SessionEpoch = resp.SessionID, req.SessionEpoch+1
	}
	for _, t := range resp.Topics {
		answers = append(answers, t.Partitions...)
	}
	return answers
}

func (c *conn) listOffset(topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}).Topics[0].Partitions[0]
}
