//go:build interop

package interop

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

var pauseRounds = flag.Int("pauses", 0, "measure each client's pause after kill -9 of a leader, in so many rounds")

// settleTime outlasts the clients' minimum ages for metadata, so that a round does not
// measure what is left of a timer that the client's start set.
const settleTime = 6 * time.Second

// This is a benchmark, and fails on no figure. The producers' timers are their libraries' defaults.
func TestMeasureThePauseAfterALeaderIsKilled(t *testing.T) {
	if *pauseRounds == 0 {
		t.Skip("it is a benchmark: give -pauses ROUNDS")
	}
	for _, client := range clients() {
		if client.name == "java-consumer-protocol" || client.name == "confluent-kafka-consumer-protocol" {
			continue // Their producers are measured already.
		}
		t.Run(client.name, func(t *testing.T) {
			s := &session{cluster: start(t, testkit.Options{Properties: smallInternalTopics()}), library: client, read: map[string]bool{}}
			s.createTopic(topic, 3)
			s.send = client.start(s)
			s.writeFor(time.Millisecond) // It waits for the client to start.
			var usual, pauses []time.Duration
			for range *pauseRounds {
				usual = append(usual, s.writeFor(settleTime)...)
				pauses = append(pauses, s.pauseAfterKill())
			}
			slices.Sort(usual)
			slices.Sort(pauses)
			fmt.Printf("%-16s pause: median %v, worst %v; usual write: %v\n", client.name,
				pauses[len(pauses)/2].Round(time.Millisecond), pauses[len(pauses)-1].Round(time.Millisecond), usual[len(usual)/2].Round(time.Millisecond))
		})
	}
}

// pauseAfterKill returns the longest that a write took around the death of a leader.
func (s *session) pauseAfterKill() time.Duration {
	leader := s.leader(topic)
	time.AfterFunc(100*time.Millisecond, leader.Kill)
	longest := slices.Max(s.writeFor(2 * time.Second))
	s.restart(leader)
	return longest
}

// writeFor writes to every partition without a break, and returns how long each write took.
// One that fails is repeated at once, as an application would.
func (s *session) writeFor(d time.Duration) (took []time.Duration) {
	values := make([]string, 30)
	for i := range values {
		values[i] = fmt.Sprint("value", i)
	}
	for end := time.Now().Add(d); time.Now().Before(end); {
		start := time.Now()
		testkit.Eventually(s.t, func() error { return s.send("none", values) })
		took = append(took, time.Since(start))
	}
	return took
}
