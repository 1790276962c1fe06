package cluster

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestBusiestSumsBrokersAndSurvivesRestarts(t *testing.T) {
	load := func(topic string, partition int32, size, in int64) status.Load {
		return status.Load{Topic: topic, Partition: partition, Bytes: size, Total: status.Traffic{BytesIn: in}}
	}
	ann := func(in int64, throttled time.Duration) []status.ClientTraffic {
		return []status.ClientTraffic{{Client: status.Client{User: "ann", ClientID: "app"}, Traffic: status.Traffic{BytesIn: in}, Throttled: throttled}}
	}
	start := time.Unix(100, 0)
	end := start.Add(2 * time.Second)
	b := Between(map[int32]Reading{
		1: {start, []status.Load{load("a", 0, 0, 100), load("idle", 0, 0, 9000)}, ann(100, 0)},
		2: {start, []status.Load{load("a", 1, 0, 5000)}, ann(5000, 0)},
	}, map[int32]Reading{
		1: {end, []status.Load{load("a", 0, 70, 300), load("idle", 0, 900, 9000)}, ann(300, time.Second)},
		2: {end, []status.Load{load("a", 1, 5, 40), load("a", 0, 60, 0)}, ann(40, 0)}, // restarted
		3: {end, []status.Load{load("a", 1, 5, 7777)}, ann(7777, 0)},                  // not read before
	})
	b.Keep(1, func(u *Usage) float64 { return u.BytesIn })
	const rest = `"bytesOut":0,"recordsIn":0,"recordsOut":0`
	want := `{"total":{"bytesIn":120,` + rest + `,"size":975},"topics":[{"topic":"a","bytesIn":120,` + rest + `,"size":75}],` +
		`"partitions":[{"topic":"a","partition":0,"bytesIn":100,` + rest + `,"size":70}],` +
		`"clients":[{"user":"ann","clientId":"app","bytesIn":120,` + rest + `,"throttled":0.5}]}`
	if got, _ := json.Marshal(b); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
