//go:build zookeeper

package zookeeper

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func session(timeout time.Duration) testkit.Options {
	return testkit.Options{Properties: map[string]string{
		"zookeeper.session.timeout.ms": fmt.Sprint(timeout.Milliseconds()), "broker.session.timeout.ms": fmt.Sprint(timeout.Milliseconds() / 2),
	}}
}

// longSession outlasts every test, which so passes only by waiting for no session.
const longSession = 20 * time.Minute

func TestKilledBrokersAreReplacedAndReturnWithoutWaitingForTheirSessions(t *testing.T) {
	s := start(t, session(longSession))
	controller, epoch := s.controller(0)
	rest := s.others(controller)
	s.create("orders", rest[0], controller.ID, rest[1])
	testkit.Write(s.t, s.client, "orders", "A")

	for _, victim := range []*testkit.Node{s.Node(rest[0]), controller} {
		path := fmt.Sprint("/brokers/ids/", victim.ID)
		_, before := s.get(path)
		victim.Kill()
		testkit.Write(s.t, s.client, "orders", fmt.Sprint("without ", victim.ID))
		testkit.Check(s.t, s.Start(s.ctx))
		testkit.Check(s.t, s.AwaitInSync(s.ctx))
		if _, after := s.get(path); after.Czxid <= before.Czxid {
			t.Errorf("broker %d runs under its predecessor's znode", victim.ID)
		}
	}
	if next, _ := s.controller(epoch); next == controller {
		t.Error("nobody took over from the killed controller")
	}
	s.expect("orders", "A", fmt.Sprint("without ", rest[0]), fmt.Sprint("without ", controller.ID))
}

func TestAFrozenControllerExpiresAndRegistersAgain(t *testing.T) {
	s := start(t, session(6*time.Second))
	old, epoch := s.controller(0)
	s.create("orders", append([]int32{old.ID}, s.others(old)...)...)
	testkit.Write(s.t, s.client, "orders", "A")

	testkit.Check(s.t, old.Freeze())
	s.controller(epoch)
	s.gone(fmt.Sprint("/brokers/ids/", old.ID))
	s.create("meanwhile", s.others(old)...)
	testkit.Check(s.t, old.Thaw())

	s.logged(old, "session has expired")
	s.holds(fmt.Sprint("/brokers/ids/", old.ID), "*")
	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	testkit.Write(s.t, s.client, "orders", "B")
	s.expect("orders", "A", "B")
}

func TestAReplyLostMidCommit(t *testing.T) {
	t.Parallel()
	opts := session(longSession)
	opts.Nodes = 1
	s := prepare(t, shared, opts)
	p := s.addProxy(s.Node(1))
	testkit.Check(s.t, s.Start(s.ctx))

	caught := p.catch("/brokers/topics/orders")
	answer := make(chan error, 1)
	go func() { answer <- s.ask(1, creation("orders", time.Minute, 1)) }()
	held := s.awaitCatch(caught)
	held.dropReplies()
	held.release()
	s.holds("/brokers/topics/orders", `*"partitions":{"0":[1]}*`)
	held.cut()

	// Only a stall of seconds makes the controller give up, and start afresh.
	if err := <-answer; err != nil && !strings.Contains(s.Node(1).LogTail(100), "does not answer") {
		t.Fatalf("the request that was committed: %v", err)
	}
	testkit.Write(s.t, s.client, "orders", "A")
	if _, stat := s.get("/brokers/topics/orders"); stat.Version != 1 {
		t.Errorf("the assignment was written %d times", stat.Version)
	}
}

func TestADeposedControllersWriteIsRefused(t *testing.T) {
	t.Parallel()
	s := prepare(t, shared, session(longSession))
	p := s.addProxy(s.Node(1))
	testkit.Check(s.t, s.Node(1).Start())
	testkit.Check(s.t, s.AwaitBrokers(s.ctx))
	testkit.Check(s.t, s.Start(s.ctx))

	caught := p.catch("/brokers/topics/zombie")
	answer := make(chan error, 1)
	go func() { answer <- s.ask(1, creation("zombie", 5*time.Second, 1)) }()
	held := s.awaitCatch(caught)
	if err := <-answer; !errors.Is(err, kerr.RequestTimedOut) {
		t.Fatalf("a request whose commit hangs: %v", err)
	}
	s.reelect()
	held.release()

	// Broker 1 can register again only after the write, in the same session.
	testkit.Check(s.t, s.zk.Delete(s.chroot+"/brokers/ids/1", -1))
	s.holds("/brokers/ids/1", "*")
	if text, stat := s.get("/brokers/topics/zombie"); stat != nil {
		t.Errorf("a deposed controller wrote %s", text)
	}
}

func TestAnEnsembleLosesItsLeaderAndThenItsMajority(t *testing.T) {
	t.Parallel()
	z, err := testkit.StartZooKeeper(testkit.Context(t), testkit.Options{Nodes: 3})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, z.Close()) })
	s := prepare(t, z, session(12*time.Second))
	testkit.Check(s.t, s.Start(s.ctx))
	s.create("orders", 1, 2, 3)
	testkit.Write(s.t, s.client, "orders", "A")
	killLeader := func() {
		leader, err := z.Leader(s.ctx)
		testkit.Check(s.t, err)
		leader.Kill()
	}

	killLeader()
	testkit.Write(s.t, s.client, "orders", "B")
	s.create("after-the-leader", 2, 3, 1)

	killLeader()
	testkit.Eventually(s.t, func() error {
		err := s.ask(2, creation("refused", time.Second, 1, 2, 3))
		if !errors.Is(err, kerr.RequestTimedOut) || !strings.Contains(err.Error(), "ZooKeeper at "+s.connect+" does not answer") {
			return errors.Join(errors.New("the refusal does not name ZooKeeper"), err)
		}
		return nil
	})
	testkit.Write(s.t, s.client, "orders", "C")
	s.expect("orders", "A", "B", "C")

	testkit.Check(s.t, z.Start(s.ctx))
	s.create("healed", 3, 1, 2)
	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	s.Node(1).Kill()
	testkit.Write(s.t, s.client, "orders", "D")
	s.expect("orders", "A", "B", "C", "D")
}

// BenchmarkFailover measures how long writes pause when a partition's leader, one
// of three real processes, fails. Its ns/op is the mean, and max-ms the worst.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []string{"kill-broker", "kill-controller", "freeze-controller"} {
		b.Run(fault, func(b *testing.B) {
			s := prepare(b, shared, session(6*time.Second))
			testkit.Check(s.t, s.Start(s.ctx))
			var total, worst time.Duration
			for i := 0; b.Loop(); i++ {
				s.ctx = testkit.Context(b)
				pause := s.failOver(fmt.Sprint("topic-", i), fault)
				total, worst = total+pause, max(worst, pause)
			}
			b.ReportMetric(float64(total)/float64(b.N), "ns/op")
			b.ReportMetric(float64(worst.Milliseconds()), "max-ms")
		})
	}
}

// failOver returns the time from the fault to the next leader's first write.
func (s *cluster) failOver(topic, fault string) time.Duration {
	victim, _ := s.controller(0)
	if fault == "kill-broker" {
		victim = s.Node(s.others(victim)[0])
	}
	rest := s.others(victim)
	s.create(topic, victim.ID, rest[0], rest[1])
	testkit.Write(s.t, s.client, topic, "before")
	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	// A client that knew the frozen leader would add its own timeouts to the figure.
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Node(rest[0]).Addr), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	testkit.Check(s.t, err)
	defer client.Close()

	start := time.Now()
	if fault == "freeze-controller" {
		testkit.Check(s.t, victim.Freeze())
	} else {
		victim.Kill()
	}
	testkit.Eventually(s.t, func() error {
		request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		m, err := request.RequestWith(s.ctx, client.SeedBrokers()[0])
		if err == nil && m.Topics[0].Partitions[0].Leader != rest[0] {
			err = errors.New("the leader has not changed")
		}
		return err
	})
	testkit.Check(s.t, client.ProduceSync(s.ctx, &kgo.Record{Topic: topic}).FirstErr())
	pause := time.Since(start)
	victim.Kill()
	testkit.Check(s.t, s.Start(s.ctx))
	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	return pause
}
