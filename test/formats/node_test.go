package formats

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

const dataDir = "/data"

// broker is a cluster of one, on a memory disk and network. It runs in a synctest
// bubble, whose clock always starts at the same time, so stored data never expires.
type broker struct {
	*kadm.Client
	t       *testing.T
	ctx     context.Context
	node    *node.Node
	network *memnet.Net
	clients []*kgo.Client
}

func start(t *testing.T, disk vfs.FS, logger *slog.Logger) *broker {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	b := &broker{t: t, ctx: ctx, network: memnet.New()}
	cfg, _, err := config.FromMap(map[string]string{
		"node.id": "1", "process.roles": "broker,controller", "log.dirs": dataDir,
		"listeners": "PLAINTEXT://node:9092,CONTROLLER://node:9093", "controller.listener.names": "CONTROLLER",
		"controller.quorum.voters": "1@node:9093", "metadata.log.max.record.bytes.between.snapshots": "2048",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1",
		"offsets.topic.replication.factor": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	})
	testkit.Check(b.t, err)
	b.node, err = node.Start(node.Options{Config: cfg, FS: disk, Network: b.network.Host("node"), Logger: logger})
	testkit.Check(b.t, err)
	t.Cleanup(b.stop)
	testkit.Check(b.t, b.node.AwaitReady(b.ctx))
	b.Client = kadm.NewClient(b.client())
	return b
}

func (b *broker) stop() {
	for _, c := range b.clients {
		c.Close()
	}
	b.clients = nil
	testkit.Check(b.t, b.node.Stop())
	time.Sleep(time.Minute) // The clients' goroutines must end before the bubble does.
}

func (b *broker) client(opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers("node:9092"), kgo.MetadataMinAge(10*time.Millisecond), kgo.DisableClientMetrics(),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			return b.network.Host("client").Dial(ctx, address)
		}))...)
	testkit.Check(b.t, err)
	b.clients = append(b.clients, c)
	return c
}

// must unpacks the result of a request that may not fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (b *broker) expect(what string, got any, want string) {
	b.t.Helper()
	if text := fmt.Sprint(got); text != want {
		b.t.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}

// load puts a directory on a memory disk.
func load(t *testing.T, dir string) *vfs.Mem {
	disk, files := vfs.NewMem(), os.DirFS(dir)
	testkit.Check(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return disk.MkdirAll(path.Join(dataDir, name))
		}
		return vfs.WriteAtomic(disk, path.Join(dataDir, name), must(fs.ReadFile(files, name)))
	}))
	return disk
}

// save is the inverse of load.
func save(t *testing.T, disk vfs.FS, from, to string) {
	testkit.Check(t, os.MkdirAll(to, 0o755))
	for _, entry := range must(disk.ReadDir(from)) {
		from, to := path.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		if entry.IsDir() {
			save(t, disk, from, to)
		} else {
			testkit.Check(t, os.WriteFile(to, must(vfs.ReadFile(disk, from)), 0o644))
		}
	}
}
