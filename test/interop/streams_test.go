//go:build interop

package interop

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// background runs a program until kill is called, or the test ends.
func background(t *testing.T, cmd *exec.Cmd) (kill func()) {
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	testkit.Check(t, cmd.Start())
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(kill)
	return kill
}

// wordCount writes the input of the Streams application, and checks its output.
type wordCount struct {
	t             *testing.T
	client        *kgo.Client
	sent, counted map[string]int
	lines         int
}

func newWordCount(c *cluster) *wordCount {
	c.createTopic("lines", 2)
	c.createTopic("counts", 2)
	return &wordCount{t: c.t, sent: map[string]int{}, counted: map[string]int{}, client: c.Connect(c.t,
		kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMinAge(100*time.Millisecond))}
}

// drain waits until every word that was written has been counted.
func (w *wordCount) drain() {
	for ctx := testkit.Context(w.t); !maps.Equal(w.counted, w.sent); {
		w.read(ctx)
	}
}

func (w *wordCount) write(ctx context.Context) {
	w.lines++
	words := []string{fmt.Sprint("a", w.lines%7), fmt.Sprint("b", w.lines%5)}
	w.sent[words[0]]++
	w.sent[words[1]]++
	line := &kgo.Record{Topic: "lines", Key: fmt.Append(nil, w.lines), Value: []byte(words[0] + " " + words[1])}
	testkit.Check(w.t, w.client.ProduceSync(ctx, line).FirstErr())
}

// read takes in the counts that are committed within a moment.
func (w *wordCount) read(ctx context.Context) {
	if ctx.Err() != nil {
		w.t.Fatalf("counted %v of %v", w.counted, w.sent)
	}
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	w.client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
		word := string(r.Key)
		if w.counted[word]++; string(r.Value) != strconv.Itoa(w.counted[word]) {
			w.t.Fatalf("the count of %s went from %d to %s", word, w.counted[word]-1, r.Value)
		}
	})
}

// flow keeps writing until a line that was written after the call has been counted.
func (w *wordCount) flow() {
	for ctx, before := testkit.Context(w.t), w.sent["a0"]; w.counted["a0"] <= before; {
		w.write(ctx)
		w.read(ctx)
	}
}

func TestStreamsCountsExactlyWhileBrokersAndTheApplicationAreKilled(t *testing.T) {
	t.Parallel()
	java := javaCommand(t, "streams", "test", "kafka", "pom.xml")
	c := start(t, testkit.Options{Properties: smallInternalTopics()})
	state := t.TempDir()
	launch := func() (kill func()) {
		return background(t, testkit.Command(t.Context(), append(java, c.Bootstrap(), state, "classic")...))
	}
	w := newWordCount(c)

	kill := launch()
	w.flow()
	for _, n := range c.Nodes {
		n.Kill()
		if n.ID == 2 { // so the application restores its state from a cluster that lacks a broker
			kill()
			kill = launch()
		}
		w.flow()
		c.restart(n)
	}
	w.drain()
	if c.size("word-count-KSTREAM-AGGREGATE-STATE-STORE-0000000003-repartition") < int64(2*w.lines) {
		t.Error("the words did not pass through a repartition topic")
	}
}
