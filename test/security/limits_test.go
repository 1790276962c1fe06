package security

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// socket is a connection for bytes that no client would send.
func (c *cluster) socket(address, from string) net.Conn {
	c.t.Helper()
	conn, err := c.net.Host(from).Dial(testkit.Context(c.t), address)
	testkit.Check(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	return conn
}

// claim is the start of a frame of that size.
func claim(size int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(size)) }

func framed(req kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, req, 1) }

func skipFrame(conn net.Conn) error {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, conn, int64(size))
	return err
}

// withLongRack is a request with a string that is a byte too long for kmsg to encode.
func withLongRack() []byte {
	rack := func(n int) []byte { return append(binary.AppendUvarint(nil, uint64(n+1)), strings.Repeat("r", n)...) }
	frame := framed(&kmsg.ConsumerGroupHeartbeatRequest{Group: theGroup, RackID: new(strings.Repeat("r", 9))})
	body := bytes.Replace(frame[4:], rack(9), rack(1<<15), 1)
	return append(claim(len(body)), body...)
}

func TestLimitsThatCloseAConnection(t *testing.T) {
	manyTopics := &kmsg.MetadataRequest{Version: 9, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("")}}, 200_001)}
	for name, c := range map[string]struct {
		address string
		sends   []byte
		after   time.Duration
		logs    string
	}{
		"request size":                {anonymousAt, claim(100<<20 + 1), 0, "socket.request.max.bytes"},
		"a negative size":             {anonymousAt, claim(-1), 0, "socket.request.max.bytes"},
		"bytes before authentication": {brokerAt(1), claim(512<<10 + 1), 0, "sasl.server.max.receive.size"},
		"array entries":               {anonymousAt, framed(manyTopics), 0, "tidemark.max.request.partitions"},
		"a long string":               {anonymousAt, withLongRack(), 0, "a string of 32768 bytes"},
		"a count that is only claimed": {anonymousAt,
			append(claim(14), 0, 3, 0, 1, 0, 0, 0, 1, 0, 0, 0x7f, 0xff, 0xff, 0xff), 0, "malformed Metadata request"},
		"time to authenticate": {brokerAt(1), framed(&kmsg.ApiVersionsRequest{}), 10 * time.Second, "did not authenticate within 10s"},
		"idle time":            {anonymousAt, framed(&kmsg.ApiVersionsRequest{}), 10 * time.Minute, ""},
		"half a request":       {anonymousAt, append(claim(100), 1, 2, 3), 10 * time.Minute, ""},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				cluster := start(t, "x", withACLs())
				conn, began := cluster.socket(c.address, clientHost), time.Now()
				_, err := conn.Write(c.sends)
				testkit.Check(cluster.t, err)
				testkit.Check(cluster.t, conn.SetReadDeadline(began.Add(time.Hour)))
				_, _ = io.Copy(io.Discard, conn)
				if took := time.Since(began); took != c.after {
					t.Errorf("closed after %v, not %v", took, c.after)
				}
				cluster.logged(c.logs)
				testkit.Check(cluster.t, cluster.as("ann").ping())
			})
		})
	}
}

func TestLimitsOnConnections(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs(), props{"max.connections": "5", "max.connections.per.ip": "2", "max.connections.per.ip.overrides": "192.0.2.3:3"})
		synctest.Wait() // The broker may have dialled its own controller, and still be hanging up.
		fill := func(host string) (held []client) {
			for range 10 { // more than any limit allows
				conn := c.connect(anonymousAt, props{"host": host})
				if conn.ping() != nil {
					break
				}
				held = append(held, conn)
			}
			return held
		}
		usual, favoured, late := fill(clientHost), fill("192.0.2.3"), fill("192.0.2.4")
		if len(usual) != 2 || len(favoured) != 3 || len(late) != 0 {
			t.Fatalf("the addresses got %d, %d and %d connections", len(usual), len(favoured), len(late))
		}
		c.logged("the limit of max.connections.per.ip")
		c.logged(`the limit of max.connections"`)
		usual[0].Close()
		synctest.Wait()
		testkit.Check(c.t, c.connect(anonymousAt).ping())
		testkit.Check(c.t, c.as("node", props{"host": "node2"}).ping()) // Clients cannot lock nodes out.
	})
}

func TestLimitsOnBatches(t *testing.T) {
	simulate(t, func(t *testing.T) {
		conn := start(t, "x", props{"tidemark.max.decompressed.bytes": "2000000"}).connect(brokerAt(1))
		conn.create(theTopic)
		conn.expect(write(theTopic, 1<<20), kerr.MessageTooLarge)
		for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
			conn.expect(produceRequest(theTopic, batchOf(codec, nil, 2_000_000)), kerr.MessageTooLarge)
			conn.expect(produceRequest(theTopic, batchOf(codec, nil, 1_999_900)), nil)
		}
	})
}

func TestLimitsOnWhatClientsCanMakeANodeKeep(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", props{
			"tidemark.max.partitions": "10", "tidemark.max.groups.per.partition": "1", "tidemark.max.transactional.ids.per.partition": "1",
			"tidemark.max.producers.per.partition": "2", "max.incremental.fetch.session.cache.slots": "1",
		})
		conn := c.connect(brokerAt(1))
		conn.createFixtures() // three partitions, a group and a transactional id
		conn.expect(createRequest("wide", 8), kerr.PolicyViolation)
		conn.expect(createRequest("wide", 7), nil)
		conn.expect(commitRequest("another"), kerr.PolicyViolation)
		conn.expect(initRequest("another"), kerr.PolicyViolation)

		for id := range int64(5) {
			conn.ask(produceRequest(theTopic, batchOf(batch.Uncompressed, &batch.Producer{ID: id}, 1)))
		}
		described := conn.expect(c.sample(kmsg.DescribeProducers.Int16(), 0, theTopic), nil).(*kmsg.DescribeProducersResponse)
		if kept := described.Topics[0].Partitions[0].ActiveProducers; len(kept) != 2 {
			t.Errorf("the partition remembers %d producers", len(kept))
		}

		req := read(theTopic)
		req.SessionEpoch = 0
		session := func(conn client) int32 { return conn.expect(req, nil).(*kmsg.FetchResponse).SessionID }
		if session(conn) == 0 || session(c.connect(brokerAt(1))) != 0 {
			t.Error("only the first consumer must get a fetch session")
		}
	})
}

// A short request must not draw a long reply by asking the same thing again.
func TestRepeatsDoNotMultiplyAReply(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const repeats = 1000
		conn := start(t, "x").connect(brokerAt(1))
		conn.createFixtures()
		commit := commitRequest(theGroup)
		commit.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4000))
		conn.expect(commit, nil)
		for id := range int64(50) {
			conn.expect(produceRequest(theTopic, batchOf(batch.Uncompressed, &batch.Producer{ID: id}, 1)), nil)
		}
		offsets := []kmsg.OffsetFetchRequestGroupTopic{{Topic: theTopic, Partitions: []int32{0}}}
		for _, req := range []kmsg.Request{
			&kmsg.MetadataRequest{Version: 12, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new(theTopic)}}, repeats)},
			&kmsg.DescribeGroupsRequest{Version: 5, Groups: slices.Repeat([]string{theGroup}, repeats)},
			&kmsg.DescribeConfigsRequest{Version: 4,
				Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}, repeats)},
			&kmsg.DescribeProducersRequest{Topics: slices.Repeat([]kmsg.DescribeProducersRequestTopic{{Topic: theTopic, Partitions: []int32{0, 0}}}, repeats)},
			&kmsg.OffsetFetchRequest{Version: 7, Group: theGroup, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: theTopic, Partitions: make([]int32, repeats)}}},
			&kmsg.OffsetFetchRequest{Version: 8, Groups: slices.Repeat([]kmsg.OffsetFetchRequestGroup{{Group: theGroup, Topics: offsets}}, repeats)},
		} {
			if size := len(conn.expect(req, nil).AppendTo(nil)); size > 50*repeats {
				t.Errorf("%s v%d: the reply has %d bytes", kmsg.NameForKey(req.Key()), req.GetVersion(), size)
			}
		}
	})
}
