package tidemarktest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// writeThrough has a producer write before and after a fault of the leader,
// and returns the offsets that it was given.
func writeThrough(t *testing.T, fault func(c *tidemarktest.Cluster, leader int32)) (before, after int64) {
	cluster := tidemarktest.Start(t, tidemarktest.Config{})
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.AllowAutoTopicCreation(),
		kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Second))
	testkit.Check(t, err)
	defer client.Close()
	write := func() int64 {
		record, err := client.ProduceSync(testkit.Context(t), &kgo.Record{Topic: "orders"}).First()
		testkit.Check(t, err)
		return record.Offset
	}
	before = write()
	fault(cluster, cluster.Leader("orders", 0))
	return before, write()
}

func TestWritesGoOnThroughEachFault(t *testing.T) {
	for name, fault := range map[string]func(*tidemarktest.Cluster, int32){
		"Kill":    func(c *tidemarktest.Cluster, id int32) { c.Kill(id) },
		"Stop":    (*tidemarktest.Cluster).Stop,
		"Pause":   (*tidemarktest.Cluster).Pause,
		"Isolate": (*tidemarktest.Cluster).Isolate,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, after := writeThrough(t, func(c *tidemarktest.Cluster, leader int32) {
				fault(c, leader)
				if next := c.Leader("orders", 0); next == leader {
					t.Errorf("broker %d still leads", leader)
				}
			})
			if before != 0 || after != 1 {
				t.Errorf("the records got offsets %d and %d", before, after)
			}
		})
	}
}

func TestRestartEndsIsolation(t *testing.T) {
	_, after := writeThrough(t, func(c *tidemarktest.Cluster, leader int32) {
		c.Isolate(leader)
		c.Kill(leader)
		c.Restart(leader)
	})
	if after != 1 {
		t.Errorf("the second record got offset %d", after)
	}
}

func TestMistakesFailTheTest(t *testing.T) {
	one := tidemarktest.Config{Brokers: 1}
	for want, mistake := range map[string]func(testing.TB){
		"-1 brokers": func(t testing.TB) { tidemarktest.Start(t, tidemarktest.Config{Brokers: -1}) },
		"from 1 to 3": func(t testing.TB) {
			tidemarktest.Start(t, tidemarktest.Config{NodeSettings: map[int32]map[string]string{0: {"broker.rack": "a"}}})
		},
		"chooses listeners": func(t testing.TB) {
			tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, Controllers: 1, NodeSettings: map[int32]map[string]string{
				1: {"listeners": "PLAINTEXT://127.0.0.1:0"},
			}})
		},
		"chooses node.id": func(t testing.TB) {
			tidemarktest.Start(t, tidemarktest.Config{Settings: map[string]string{"node.id": "1"}})
		},
		"at least one node": func(t testing.TB) { tidemarktest.Start(t, one).Kill() },
		"no node 2":         func(t testing.TB) { tidemarktest.Start(t, one).Restart(2) },
	} {
		t.Run(want, func(t *testing.T) {
			user := newExampleTest()
			defer user.end()
			defer func() {
				if failure := fmt.Sprint(recover()); !strings.Contains(failure, want) {
					t.Errorf("the test failed with %s", failure)
				}
			}()
			mistake(user)
		})
	}
}

// lenientTest goes on after Errorf, as a real test does.
type lenientTest struct {
	*exampleTest
	errors string
}

func (t *lenientTest) Errorf(format string, args ...any) { t.errors += fmt.Sprintf(format, args...) }

func TestANodeThatStopsByItselfFailsTheTest(t *testing.T) {
	const want = "node 1 stopped by itself"
	user := &lenientTest{exampleTest: newExampleTest()}
	defer func() {
		if user.end(); !strings.Contains(user.errors, want) {
			t.Errorf("at its end the test was told %q", user.errors)
		}
	}()
	// A broker stops when it finds that its data is another cluster's.
	config := tidemarktest.Config{Brokers: 1, Controllers: 1}
	cluster, other := tidemarktest.Start(user, config), tidemarktest.Start(t, config)
	cluster.Kill(1)
	other.Kill(1)
	testkit.Check(t, errors.Join(os.RemoveAll(cluster.Dir(1)), os.Rename(other.Dir(1), cluster.Dir(1))))
	fails := func(want string, call func()) {
		defer func() {
			if failure := fmt.Sprint(recover()); !strings.Contains(failure, want) {
				t.Errorf("the test failed with %s, not with %q", failure, want)
			}
		}()
		call()
	}
	fails("node 1 did not join", func() { cluster.Restart(1) })
	fails(want, func() { cluster.Leader("never", 0) })
	fails(want, func() { cluster.Kill(1) })
}

func TestNoFileStaysOpen(t *testing.T) {
	open := func() int {
		files, _ := os.ReadDir("/dev/fd") // none are listed on a system without it
		return len(files)
	}
	run := func(t *testing.T) {
		writeThrough(t, func(c *tidemarktest.Cluster, leader int32) {
			c.Kill(leader)
			c.Restart(leader)
		})
	}
	t.Run("first, in which the runtime opens its own", run)
	before := open()
	t.Run("second", run)
	if after := open(); after > before {
		t.Errorf("%d files were open before, and %d are now", before, after)
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		cluster := tidemarktest.Start(b, tidemarktest.Config{})
		b.StopTimer()
		cluster.Kill(1, 2, 3)
		b.StartTimer()
	}
}

func Example() {
	t := newExampleTest() // In a test, this is its *testing.T.
	defer t.end()

	cluster := tidemarktest.Start(t, tidemarktest.Config{})
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.AllowAutoTopicCreation(),
		kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	for range 3 {
		record, err := client.ProduceSync(context.Background(), &kgo.Record{Topic: "orders"}).First()
		fmt.Println(record.Offset, err)

		leader := cluster.Leader("orders", 0)
		cluster.Kill(leader)
		cluster.Restart(leader)
	}
	// Output:
	// 0 <nil>
	// 1 <nil>
	// 2 <nil>
}
