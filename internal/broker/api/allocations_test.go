//go:build !race

// The race detector makes pools drop what they are given.

package api_test

import (
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// The count is the whole process's: a leader, two followers and the client.
func TestAReplicatedWriteAllocatesNothing(t *testing.T) {
	leader := startThreeNodes(t)
	ctx := testkit.Context(t)
	client, err := wire.Dialer{Network: wire.TCP()}.Dial(ctx, leader)
	testkit.Check(t, err)
	defer client.Close()
	testkit.Check(t, testkit.Await(ctx, func() error {
		resp, err := client.Do(ctx, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: "orders", NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2, 3}}},
		}}})
		testkit.Check(t, err)
		return kerr.ErrorForCode(resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
	}))

	const rounds, runs, perBatch = 50, 10, 16
	var records batch.Builder
	for range perBatch {
		records.Add(batch.Record{Value: make([]byte, 1000)})
	}
	produce := &kmsg.ProduceRequest{Version: 12, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records.Build()}}},
	}}
	// Heartbeats and timers allocate as time passes, and a slow disk stretches a
	// round. What a write itself allocates shows in every round.
	write, counts := repeater(t, leader, produce), make([]float64, rounds)
	for i := range counts {
		counts[i] = testing.AllocsPerRun(runs, write)
	}
	if n := slices.Min(counts); n > 0 {
		t.Errorf("a write takes %v allocations", n)
	}
	resp, err := client.Do(ctx, produce)
	testkit.Check(t, err)
	if got := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != rounds*(runs+1)*perBatch {
		t.Errorf("not every write was taken: the next got %+v", got)
	}
}

// startThreeNodes returns the first one's address. Those of tidemarktest will not
// do, since its means of pausing a connection allocate.
func startThreeNodes(t *testing.T) string {
	layout := config.Layout{Nodes: []config.Placement{
		{ID: 1, LogDirs: t.TempDir(), Broker: testutil.Address(t), Controller: testutil.Address(t)},
		{ID: 2, LogDirs: t.TempDir(), Broker: testutil.Address(t)},
		{ID: 3, LogDirs: t.TempDir(), Broker: testutil.Address(t)},
	}}
	for _, placement := range layout.Nodes {
		node, err := tidemark.Start(tidemark.Config{Settings: layout.Settings(placement), Logger: slog.New(slog.DiscardHandler)})
		testkit.Check(t, err)
		t.Cleanup(func() { testkit.Check(t, node.Stop()) })
		testkit.Check(t, node.AwaitReady(testkit.Context(t)))
	}
	return layout.Nodes[0].Broker
}

// repeater returns a function that sends req and awaits its reply, and that
// allocates nothing itself.
func repeater(t *testing.T, addr string, req kmsg.Request) func() {
	conn, err := net.Dial("tcp", addr)
	testkit.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	deadline, _ := testkit.Context(t).Deadline()
	testkit.Check(t, conn.SetDeadline(deadline))
	frame, reply := new(kmsg.RequestFormatter).AppendRequest(nil, req, 0), make([]byte, 1024)
	return func() {
		_, err := conn.Write(frame)
		if err == nil {
			_, err = io.ReadFull(conn, reply[:4])
		}
		if err == nil {
			_, err = io.ReadFull(conn, reply[:binary.BigEndian.Uint32(reply)])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
