package monitor

import (
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestClientsAreBoundedAndLoseNoBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clients Clients
		write := func(user, id string) *Connection {
			conn := clients.Open(status.Connection{})
			conn.Request(status.Client{User: user, ClientID: id})
			conn.Count(status.Traffic{BytesIn: 1})
			return conn
		}
		write("stays", "open")
		for i := range 2000 {
			write(fmt.Sprint("user", i/5), fmt.Sprint(i)).Close()
		}
		var sum int64
		for _, c := range clients.Traffic() {
			sum += c.BytesIn
		}
		if n := len(clients.Traffic()); n != maxAccounts+maxOverflows+1 || sum != 2001 {
			t.Errorf("%d accounts hold %d bytes", n, sum)
		}
		time.Sleep(accountExpiry + time.Second)
		if left := clients.Traffic(); len(left) != 1 || left[0].User != "stays" || len(clients.Connections()) != 1 {
			t.Errorf("later there are %+v", left)
		}
	})
}

func TestWaitsThatOverlapCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clients Clients
		conn := clients.Open(status.Connection{})
		conn.Throttle(time.Second)
		conn.Throttle(3 * time.Second)
		time.Sleep(time.Minute)
		conn.Throttle(time.Second)
		if got := clients.Traffic()[0].Throttled; got != 4*time.Second {
			t.Errorf("got %v", got)
		}
	})
}

func TestErrorsAreFoundAtEveryDepth(t *testing.T) {
	var counts Errors
	for key := range int16(kmsg.MaxKey + 1) {
		if resp := kmsg.ResponseForKey(key); resp != nil {
			counts.AddResponse(resp)
		}
	}
	resp := &kmsg.MetadataResponse{ErrorCode: -1, Topics: []kmsg.MetadataResponseTopic{
		{ErrorCode: 3}, {Partitions: []kmsg.MetadataResponseTopicPartition{{ErrorCode: 3}, {}, {ErrorCode: 5}, {ErrorCode: 30000}}},
	}}
	counts.AddResponse(resp)
	if got := maps.Collect(counts.All()); !maps.Equal(got, map[APIError]int64{{3, -1}: 1, {3, 3}: 2, {3, 5}: 1}) {
		t.Errorf("got %v", got)
	}
	if n := testing.AllocsPerRun(10, func() { counts.AddResponse(resp) }); n > 0 {
		t.Errorf("counting takes %v allocations", n)
	}
}

// BenchmarkCounting is what a produce request with one batch adds for its client.
func BenchmarkCounting(b *testing.B) {
	var clients Clients
	b.RunParallel(func(pb *testing.PB) {
		conn := clients.Open(status.Connection{})
		for pb.Next() {
			conn.Request(status.Client{User: "billing", ClientID: "producer-1"})
			conn.Count(status.Traffic{BytesIn: 100, RecordsIn: 1})
		}
	})
}
