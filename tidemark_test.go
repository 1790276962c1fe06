package tidemark_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/tidemark-log/tidemark"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	dir, err := os.MkdirTemp("", "tidemark")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	node, err := tidemark.Start(tidemark.Config{
		Settings: map[string]string{"log.dirs": dir, "listeners": "PLAINTEXT://127.0.0.1:0"},
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		if err := node.Stop(); err != nil {
			log.Print(err)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := node.AwaitReady(ctx); err != nil {
		log.Fatal(err)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(node.Addr()), kgo.AllowAutoTopicCreation())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).First()
	fmt.Println(record.Offset, err)
	// Output: 0 <nil>
}

func start(dir string, more ...string) (*tidemark.Node, error) {
	settings := map[string]string{"log.dirs": dir, "listeners": "PLAINTEXT://127.0.0.1:0"}
	for _, setting := range more {
		key, value, _ := strings.Cut(setting, "=")
		settings[key] = value
	}
	return tidemark.Start(tidemark.Config{Settings: settings, Logger: slog.New(slog.DiscardHandler)})
}

func running(t *testing.T, dir string, more ...string) *tidemark.Node {
	t.Helper()
	node, err := start(dir, more...)
	testkit.Check(t, err)
	t.Cleanup(func() {
		if err := node.Stop(); err != nil {
			t.Error(err)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	testkit.Check(t, node.AwaitReady(ctx))
	return node
}

func TestLostAndFoundIsIgnored(t *testing.T) {
	dir := t.TempDir()
	testkit.Check(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	if addr := running(t, dir).Addr(); strings.HasSuffix(addr, ":0") {
		t.Errorf("the node advertises %s", addr)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	inUse := t.TempDir()
	running(t, inUse)
	ofNode1 := t.TempDir()
	testkit.Check(t, running(t, ofNode1, "node.id=1").Stop())
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	defer busy.Close()

	for _, tc := range []struct{ name, dir, setting, want string }{
		{"data in use", inUse, "num.partitions=1", "locked by another process"},
		{"another node's data", ofNode1, "node.id=2", "node.id"},
		{"busy port", t.TempDir(), "listeners=PLAINTEXT://" + busy.Addr().String(), "listeners"},
		{"wrong value", t.TempDir(), "num.partitions=many", "num.partitions"},
	} {
		node, err := start(tc.dir, tc.setting)
		if err == nil {
			t.Errorf("%s: the node started, and stopped with %v", tc.name, node.Stop())
		} else if !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: %q does not mention %q", tc.name, err, tc.want)
		}
	}
}

func TestAStoppedNodeIsNotReady(t *testing.T) {
	node := running(t, t.TempDir())
	testkit.Check(t, node.Stop())
	select {
	case <-node.Done():
	case <-time.After(time.Minute):
		t.Fatal("Done is still open after Stop")
	}
	for range 20 { // A select between two closed channels picks either.
		if node.AwaitReady(t.Context()) == nil {
			t.Fatal("it is ready")
		}
	}
}

func TestASettingMayReferToTheEnvironment(t *testing.T) {
	t.Setenv("HOST", "localhost")
	node, err := start(t.TempDir(), "advertised.listeners=PLAINTEXT://${env:HOST}:0")
	testkit.Check(t, err)
	if addr, err := node.Addr(), node.Stop(); !strings.HasPrefix(addr, "localhost:") || err != nil {
		t.Errorf("the node advertised %s, and stopped with %v", addr, err)
	}
}

func TestProducerExpiryChangesWhileTheNodeRuns(t *testing.T) {
	node := running(t, t.TempDir(), "log.retention.check.interval.ms=5")
	client, err := kgo.NewClient(kgo.SeedBrokers(node.Addr()), kgo.AllowAutoTopicCreation())
	testkit.Check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	admin := kadm.NewClient(client)
	producers := func() int {
		described, err := admin.DescribeProducers(ctx, kadm.TopicsSet{"t": {0: {}}})
		testkit.Check(t, err)
		return len(described.SortedProducers())
	}
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr(); err != nil || producers() != 1 {
		t.Fatalf("the partition knows %d producers after a write that ended with %v", producers(), err)
	}
	if _, err := admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "producer.id.expiration.ms", Value: new("1")}}); err != nil {
		t.Fatal(err)
	}
	for producers() > 0 { // Fails once ctx ends.
		time.Sleep(5 * time.Millisecond)
	}
}
