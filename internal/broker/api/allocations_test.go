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
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit/freeport"
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
	"github.com/tidemark-log/tidemark/internal/tools/local"
)

// The count is the whole process's: a leader, two followers and the client.
func TestAReplicatedWriteAllocatesNothing(t *testing.T) {
	leader := startThreeNodes(t)
	ctx := rig.Context(t)
	client, err := wire.Dialer{Network: wire.TCP()}.Dial(ctx, leader)
	rig.Check(t, err)
	defer client.Close()
	rig.Check(t, rig.Await(ctx, func() error {
		resp, err := client.Do(ctx, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: "orders", NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2, 3}}},
		}}})
		rig.Check(t, err)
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
	rig.Check(t, err)
	if got := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != rounds*(runs+1)*perBatch {
		t.Errorf("not every write was taken: the next got %+v", got)
	}
}

// startThreeNodes returns the first one's address. Those of tidemarktest will not
// do, since its means of pausing a connection allocate.
func startThreeNodes(t *testing.T) string {
	reserve := func() string {
		port, err := freeport.Reserve()
		rig.Check(t, err)
		t.Cleanup(port.Release)
		return port.Addr
	}
	layout := local.Layout{Places: []local.Place{
		{Dir: t.TempDir(), Broker: reserve(), Controller: reserve()},
		{Dir: t.TempDir(), Broker: reserve()},
		{Dir: t.TempDir(), Broker: reserve()},
	}}
	for _, settings := range layout.Settings() {
		node, err := tidemark.Start(tidemark.Config{Settings: settings, Logger: slog.New(slog.DiscardHandler)})
		rig.Check(t, err)
		t.Cleanup(func() { rig.Check(t, node.Stop()) })
		rig.Check(t, node.AwaitReady(rig.Context(t)))
	}
	return layout.Places[0].Broker
}

// repeater returns a function that sends req and awaits its reply, and that
// allocates nothing itself.
func repeater(t *testing.T, addr string, req kmsg.Request) func() {
	conn, err := net.Dial("tcp", addr)
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	deadline, _ := rig.Context(t).Deadline()
	rig.Check(t, conn.SetDeadline(deadline))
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
