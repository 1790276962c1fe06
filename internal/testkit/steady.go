package testkit

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// KeepWriting writes to partition 0 of a topic until stop is called, and fails the
// test if a write fails. stop returns how many records were written.
func KeepWriting(t testing.TB, client *kgo.Client, topic string) (stop func() int) {
	stopping, cancel := context.WithCancel(t.Context())
	written := make(chan int, 1)
	go func() {
		pace, n := time.NewTicker(50*time.Millisecond), 0
		defer pace.Stop()
		for ; n == 0 || stopping.Err() == nil; <-pace.C {
			text := fmt.Append(nil, n)
			if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: text, Value: text}).FirstErr(); err != nil {
				t.Errorf("write %d to %s failed: %v", n, topic, err)
				break
			}
			n++
		}
		written <- n
	}()
	stop = sync.OnceValue(func() int {
		cancel()
		return <-written
	})
	t.Cleanup(func() { stop() })
	return stop
}
