//go:build zookeeper

package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/tools/cli"
)

// testTimeout bounds a whole test. It allows for a saturated machine.
const testTimeout = 5 * time.Minute

var (
	// shared serves every test that does not break ZooKeeper itself.
	shared *testkit.ZooKeeper
	// It has a second port, for TLS, at which each side shows the key in keystore.
	secureAddr, keystore string
)

func TestMain(m *testing.M) {
	testkit.MainWithZooKeeper(m, &shared, testkit.Options{Configure: func(n *testkit.Node) {
		addr, reserveErr := n.Reserve()
		key, keyErr := testkit.SelfSigned()
		secureAddr, keystore = addr, filepath.Join(n.Dir, "keystore.pem")
		if err := errors.Join(reserveErr, keyErr, os.WriteFile(keystore, key, 0o600)); err != nil {
			panic(err)
		}
		host, port, _ := net.SplitHostPort(addr)
		maps.Copy(n.Properties, map[string]string{
			"secureClientPortAddress": host, "secureClientPort": port, "ssl.keyStore.location": keystore, "ssl.trustStore.location": keystore,
			"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
		})
	}})
}

// cluster is a cluster of real processes, and an operator's view of its znodes.
type cluster struct {
	*testkit.Cluster
	t       testing.TB
	ctx     context.Context
	connect string
	chroot  string
	nowhere string // An address at which nobody listens.
	zk      *zk.Conn
	client  *kgo.Client
	admin   *kadm.Client
}

// prepare starts no broker.
func prepare(t testing.TB, z *testkit.ZooKeeper, opts testkit.Options) *cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	s := &cluster{t: t, ctx: ctx, connect: z.Connect()}
	servers, name, _ := strings.Cut(s.connect, "/")
	s.chroot = "/" + name
	var err error
	s.zk, _, err = zk.Connect(strings.Split(servers, ","), time.Minute, zk.WithLogger(quiet{}))
	testkit.Check(s.t, err)
	t.Cleanup(s.zk.Close)

	properties := map[string]string{
		"zookeeper.connect": s.connect, "auto.leader.rebalance.enable": "false",
		// Unless a test says otherwise, no stall of the machine passes for a failure.
		"zookeeper.connection.timeout.ms": "60000", "zookeeper.session.timeout.ms": "60000", "broker.session.timeout.ms": "60000",
	}
	maps.Copy(properties, opts.Properties)
	opts.Properties, opts.StateReplication = properties, true
	s.Cluster, err = testkit.New(s.ctx, opts)
	testkit.Check(s.t, err)
	t.Cleanup(func() {
		for _, n := range s.Nodes {
			if t.Failed() {
				t.Logf("the log of node %d ends:\n%s", n.ID, n.LogTail(30))
			}
		}
		_ = s.Close() // Some tests expect a node to end by itself, and every wait looks for one.
	})
	s.nowhere, err = s.Reserve()
	testkit.Check(s.t, err)
	s.client = s.Connect(t, testkit.Quick(
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.RequestRetries(3000), kgo.ProducerLinger(0))...)
	s.admin = kadm.NewClient(s.client)
	s.admin.SetTimeoutMillis(60_000)
	return s
}

func start(t *testing.T, opts testkit.Options) *cluster {
	t.Helper()
	t.Parallel()
	s := prepare(t, shared, opts)
	testkit.Check(s.t, s.Start(s.ctx))
	return s
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}

// get returns a znode's content, and a nil Stat if there is no such znode.
func (s *cluster) get(path string) (text string, stat *zk.Stat) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		data, found, err := s.zk.Get(s.chroot + path)
		if errors.Is(err, zk.ErrNoNode) {
			return nil
		} else if err == nil {
			text, stat = string(data), found
		}
		return err
	})
	return text, stat
}

func (s *cluster) ls(path string) []string {
	s.t.Helper()
	names, _, err := s.zk.Children(s.chroot + path)
	testkit.Check(s.t, err)
	slices.Sort(names)
	return names
}

// put creates or overwrites a znode, which a broker may delete at any moment.
func (s *cluster) put(path, text string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		_, err := s.zk.Create(s.chroot+path, []byte(text), 0, zk.WorldACL(zk.PermAll))
		if errors.Is(err, zk.ErrNodeExists) {
			if _, err = s.zk.Set(s.chroot+path, []byte(text), -1); errors.Is(err, zk.ErrNoNode) {
				return err
			}
		}
		return testkit.Fatal(err)
	})
}

// holds waits until a znode matches the pattern, in which * stands for anything.
func (s *cluster) holds(path, pattern string) {
	s.t.Helper()
	want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
	testkit.Eventually(s.t, func() error {
		if text, stat := s.get(path); stat == nil || !want.MatchString(text) {
			return fmt.Errorf("%s holds %.500s, not %s", path, text, pattern)
		}
		return nil
	})
}

func (s *cluster) gone(path string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if text, stat := s.get(path); stat != nil {
			return fmt.Errorf("%s still holds %s", path, text)
		}
		return nil
	})
}

// controller waits for one whose epoch is above the given one.
func (s *cluster) controller(above int) (n *testkit.Node, epoch int) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		text, _ := s.get("/controller_epoch")
		seat, _ := s.get("/controller")
		var id int32
		if _, err := fmt.Sscanf(text+seat, `%d{"version":2,"brokerid":%d`, &epoch, &id); err != nil || epoch <= above {
			return fmt.Errorf("epoch %s has controller %s", text, seat)
		}
		n = s.Node(id)
		return nil
	})
	return n, epoch
}

// reelect deletes /controller, and waits until a later one has committed.
func (s *cluster) reelect() {
	s.t.Helper()
	_, epoch := s.controller(0)
	before, _ := s.get("/cluster/tidemark/commits")
	testkit.Check(s.t, s.zk.Delete(s.chroot+"/controller", -1))
	testkit.Eventually(s.t, func() error {
		var writer int
		receipt, _ := s.get("/cluster/tidemark/commits")
		if _, _ = fmt.Sscanf(receipt, "%d/", &writer); writer <= epoch {
			return fmt.Errorf("the last commit was %s, and is %s", before, receipt)
		}
		return nil
	})
}

func (s *cluster) others(n *testkit.Node) (ids []int32) {
	for _, other := range s.Nodes {
		if other != n {
			ids = append(ids, other.ID)
		}
	}
	return ids
}

func creation(topic string, timeout time.Duration, replicas ...int32) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{TimeoutMillis: int32(timeout.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}}
}

// ask sends a request to one broker, once, and returns its refusal.
func (s *cluster) ask(broker int32, request *kmsg.CreateTopicsRequest) error {
	response, err := request.RequestWith(s.ctx, s.client.SeedBrokers()[broker-1])
	if err != nil {
		return err
	}
	if t := response.Topics[0]; t.ErrorMessage != nil {
		return fmt.Errorf("%w: %s", kerr.ErrorForCode(t.ErrorCode), *t.ErrorMessage)
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// create makes a topic of one partition. A change of controller may have the
// request carried out twice.
func (s *cluster) create(topic string, replicas ...int32) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if err := s.ask(replicas[0], creation(topic, time.Minute, replicas...)); !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		return nil
	})
}

// expect fails unless partition 0 starts with these values.
func (s *cluster) expect(topic string, want ...string) {
	s.t.Helper()
	client := s.Connect(s.t, testkit.Quick(testkit.FromStart(topic, 0))...)
	defer client.Close()
	got := testkit.Poll(s.ctx, client, len(want))
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s holds %q, not %q", topic, got, want)
	}
}

func (s *cluster) logged(n *testkit.Node, text string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if !strings.Contains(n.LogTail(10_000), text) {
			return fmt.Errorf("node %d has not logged %q", n.ID, text)
		}
		return nil
	})
}

// refused starts a node, and expects it to end with the text.
func (s *cluster) refused(n *testkit.Node, text string) {
	s.t.Helper()
	testkit.Check(s.t, n.Start())
	testkit.Eventually(s.t, func() error {
		if n.Running() {
			return fmt.Errorf("node %d is still running", n.ID)
		}
		return nil
	})
	if last := n.LogTail(3); !strings.Contains(last, text) {
		s.t.Fatalf("node %d ended without saying %q:\n%s", n.ID, text, last)
	}
}

// command runs a command line, and complains unless it prints the text and
// succeeds or fails as expected. Its default cluster is nowhere, since the usual
// address may be that of a developer's own.
func (s *cluster) command(succeeds bool, line, text string) error {
	var out strings.Builder
	code := cli.Run(s.ctx, cli.Env{
		Args: strings.Fields("tidemark " + line), Environ: []string{"TIDEMARK_BOOTSTRAP_SERVER=" + s.nowhere},
		Stdin: strings.NewReader(""), Stdout: &out, Stderr: &out,
	})
	if (code == 0) != succeeds || !strings.Contains(out.String(), text) {
		return fmt.Errorf("tidemark %s: wanted %q, and got exit code %d after:\n%s", line, text, code, &out)
	}
	return nil
}

// prints repeats a command line until it succeeds with the text.
func (s *cluster) prints(line, text string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return s.command(true, line, text) })
}

func (s *cluster) fails(line, text string) {
	s.t.Helper()
	testkit.Check(s.t, s.command(false, line, text))
}

func (s *cluster) file(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	testkit.Check(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
