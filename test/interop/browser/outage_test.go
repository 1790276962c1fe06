//go:build browser

package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// outage is three processes that each serve the console, and a browser.
type outage struct {
	*testkit.Cluster
	t         *testing.T
	b         browser
	zookeeper *testkit.ZooKeeper // nil with Raft
	consoles  map[int32]string
}

func TestDeepOutages(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"raft", "zookeeper"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			o := startOutage(t, store == "zookeeper")
			o.crashUnwatched()
			o.loseTwo("killed", func(n *testkit.Node) error { n.Kill(); return nil }, (*testkit.Node).Start)
			o.loseTwo("frozen", (*testkit.Node).Freeze, (*testkit.Node).Thaw)
			o.startOneOfThree()
		})
	}
}

func startOutage(t *testing.T, zookeeper bool) *outage {
	o, properties := &outage{t: t, consoles: map[int32]string{}}, map[string]string{"auto.leader.rebalance.enable": "false"}
	if zookeeper {
		var err error
		o.zookeeper, err = testkit.StartZooKeeper(testkit.Context(t), testkit.Options{})
		testkit.Check(t, err)
		t.Cleanup(func() { testkit.Check(t, o.zookeeper.Close()) })
		properties["zookeeper.connect"], properties["zookeeper.session.timeout.ms"] = o.zookeeper.Connect(), "4000"
		properties["zookeeper.connection.timeout.ms"] = "600000" // After that, a broker that starts without ZooKeeper exits.
	}
	o.Cluster = testkit.Start(t, testkit.Options{Properties: properties, Configure: func(n *testkit.Node) {
		address, err := n.Reserve()
		testkit.Check(t, err)
		n.Properties["tidemark.http.listen"], o.consoles[n.ID] = address, "http://"+address
	}})
	client := o.Connect(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testkit.CreateTopic(t, kadm.NewClient(client), "orders", 3, 3)
	o.settle()
	o.write(5)
	o.b = openBrowser(t, o.consoles[1]+"/healthz")
	return o
}

func (o *outage) settle() {
	o.t.Helper()
	testkit.Check(o.t, o.AwaitInSync(testkit.Context(o.t), "orders"))
}

// write adds records to orders-0.
func (o *outage) write(n int) {
	o.t.Helper()
	client := o.Connect(o.t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	testkit.Write(o.t, client, "orders", slices.Repeat([]string{"order"}, n)...)
}

// roles returns the active controller, and the leader of orders-0.
func (o *outage) roles() (controller, leader int32) {
	o.t.Helper()
	client := o.Connect(o.t)
	defer client.Close()
	testkit.Eventually(o.t, func() error {
		m, err := kadm.NewClient(client).Metadata(o.t.Context(), "orders")
		if controller, leader = m.Controller, m.Topics["orders"].Partitions[0].Leader; err == nil && leader < 1 {
			return fmt.Errorf("orders-0 has no leader: %+v", m)
		}
		return err
	})
	return controller, leader
}

// crashUnwatched kills a broker and then the controller, while no page is open.
func (o *outage) crashUnwatched() {
	controller, _ := o.roles()
	first := controller%3 + 1
	for _, id := range []int32{first, controller} {
		o.Node(id).Kill()
		o.settle()
		testkit.Check(o.t, o.Node(id).Start())
		o.settle()
		if id == first {
			o.awaitCopy(first%3+1, fmt.Sprintf("Broker %d was fenced", first))
		}
	}
	o.b.open(o.consoles[controller])
	o.b.atEachWidth("events outlive their controller", func(b browser) {
		b.visit("timeline", fmt.Sprintf("Broker %d was fenced", first), fmt.Sprintf("Node %d has started again", controller), "Topic orders was created")
	})
}

// awaitCopy waits until a node has copied an event by itself. Opening its console would
// have it ask, so this sends the request with which another node reads the copies.
func (o *outage) awaitCopy(id int32, text string) {
	o.t.Helper()
	peer := wire.NewPeer(wire.Dialer{Network: wire.TCP()}, o.Node(id).Addr)
	defer peer.Close()
	testkit.Eventually(o.t, func() error {
		var summary status.Summary
		err := wire.CallJSON(o.t.Context(), peer, apikey.InspectSummary, status.SummaryRequest{CopiedAfter: new(time.Time)}, &summary)
		if err == nil && !slices.ContainsFunc(summary.Copied.Events, func(e status.Event) bool { return strings.Contains(e.Message, text) }) {
			return fmt.Errorf("node %d has not copied %q", id, text)
		}
		return err
	})
}

// loseTwo takes away the leader of orders-0 and another node, and looks at the third.
func (o *outage) loseTwo(how string, lose, restore func(*testkit.Node) error) {
	_, leader := o.roles()
	other, survivor := leader%3+1, (leader+1)%3+1
	o.b.open(o.consoles[survivor])
	o.b.see("Healthy")
	since := time.Now()
	// Two nodes cannot be killed in one instant, and the first death would be handled in between.
	for _, step := range []func(*testkit.Node) error{(*testkit.Node).Freeze, lose} {
		testkit.Check(o.t, step(o.Node(leader)))
		testkit.Check(o.t, step(o.Node(other)))
	}
	o.b.atEachWidth("two of three "+how, func(b browser) {
		b.visit("overview", "Every write has stopped", "Writes have stopped in 3 of 3 partitions",
			fmt.Sprintf("Nodes %d and %d do not answer", min(leader, other), max(leader, other)))
		b.shoot("two-" + how)
		b.visit("partition?topic=orders&partition=0", "last known")
		b.await(fmt.Sprintf("[...document.querySelectorAll('.facts dd')].some((dd) => /^broker %d|%[1]d,|, %[1]d/.test(dd.innerText))", leader), "false")
		b.await("[...document.querySelectorAll('tbody .sign.offline')].length", "2")
		b.shoot("partition-" + how)
		b.visit("timeline", fmt.Sprintf("what broker %d has logged since it last answered", leader))
		b.await(fmt.Sprintf("[%d, %d].every((id) => [...document.querySelectorAll('.events li')].some((li) => Date.parse(li.firstChild.dateTime) >= %d && "+
			"new RegExp(`Broker ${id} (does not answer|was fenced)`).test(li.innerText)))", leader, other, since.UnixMilli()), "true")
	})
	testkit.Check(o.t, restore(o.Node(leader)))
	testkit.Check(o.t, restore(o.Node(other)))
	o.settle()
}

// startOneOfThree leaves node 1 with no controller: with ZooKeeper, that is down too.
func (o *outage) startOneOfThree() {
	awaited := "until one more controller starts"
	testkit.Check(o.t, o.Node(1).Stop(testkit.Context(o.t))) // So the last that it knew is its own shutdown.
	if o.zookeeper != nil {
		o.zookeeper.Nodes[0].Kill()
		awaited = "until it reaches ZooKeeper"
	}
	for _, n := range o.Nodes {
		n.Kill()
	}
	testkit.Check(o.t, o.Node(1).Start())
	o.b.open(o.consoles[1])
	binary, err := testkit.Binary(testkit.Context(o.t))
	testkit.Check(o.t, err)
	told := make(chan string, 1)
	go func() { told <- o.askForTopic(binary) }()
	o.b.atEachWidth("one of three started", func(b browser) {
		b.visit("overview", "No current metadata", awaited, "what it last knew", "0 of 3", "waits to join", "Nodes 2 and 3 do not answer")
		b.shoot("last-known")
		b.visit("topics", "orders")
		b.press("a[href$='topic=orders']")
		b.see("Browse records", "Out of date")
		b.visit("topic?topic=newer", "cannot tell whether that exists")
		b.visit("records?topic=orders", "Out of date")
		b.lacks("There is no topic")
	})
	if text := <-told; text != "" {
		o.t.Errorf("with no metadata, %s", text)
	}
	if o.zookeeper != nil {
		testkit.Check(o.t, o.zookeeper.Start(testkit.Context(o.t)))
	}
	testkit.Check(o.t, o.Launch())
	o.b.visit("overview", "Healthy", "3 of 3")
	o.b.lacks("Out of date")
}

// askForTopic says how a client or a command was misled by node 1, or returns "".
func (o *outage) askForTopic(binary string) string {
	ctx, cancel := context.WithTimeout(o.t.Context(), time.Minute)
	defer cancel()
	commands := []string{
		"topics --list", "topics --describe --topic orders", "configs --describe --entity-type topics --entity-name orders",
		"consume --topic orders --from-beginning --max-messages 1", "groups --list", "status", "doctor",
	}
	faults := make(chan string, len(commands))
	for _, command := range commands {
		go func() {
			out, err := testkit.Command(ctx, slices.Concat([]string{binary}, strings.Fields(command), []string{"--bootstrap-server", o.Node(1).Addr})...).CombinedOutput()
			fault := ""
			if text := string(out); err == nil || strings.Contains(text, "does not exist") || strings.Contains(text, "UNKNOWN_TOPIC") || strings.Contains(text, " 0 topics") {
				fault = fmt.Sprintf("`tidemark %s` ended with %v, and said:\n%s\n", command, err, text)
			}
			faults <- fault
		}()
	}
	var all string
	peer := wire.NewPeer(wire.Dialer{Network: wire.TCP()}, o.Node(1).Addr)
	defer peer.Close()
	if resp, err := peer.Do(ctx, &kmsg.MetadataRequest{Version: 9}); err == nil {
		all = fmt.Sprintf("a client was answered %+v\n", resp)
	}
	for range commands {
		all += <-faults
	}
	return all
}

// open waits for a console to listen, and goes there.
func (b browser) open(console string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error { return chromedp.Do(b.ctx, chromedp.Navigate(console)) })
}

// onlyKillsMatter keeps a slow machine from adding elections and ISR changes to those that a test counts.
func onlyKillsMatter() map[string]string {
	return map[string]string{
		"auto.leader.rebalance.enable": "false", "broker.session.timeout.ms": "600000",
		"replica.lag.time.max.ms": "600000", "tidemark.replica.stall.timeout.ms": "600000",
	}
}

func TestABrokerWithAThousandPartitionsDies(t *testing.T) {
	s := startSite(t, onlyKillsMatter())
	testkit.CreateTopic(t, s.admin, "orders", 1, 3)
	req := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "big", NumPartitions: -1, ReplicationFactor: -1}}}
	for i := range int32(999) {
		req.Topics[0].ReplicaAssignment = append(req.Topics[0].ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: []int32{2, 3}})
	}
	_, err := req.RequestWith(s.ctx, s.client)
	testkit.Check(t, err)
	b := openBrowser(t, s.console)
	b.visit("topics", "big", "Healthy")
	s.Kill(2)
	b.atEachWidth("one event opens into all", func(b browser) {
		b.visit("timeline?filter=big", "999 election events", "999 ISR shrink events")
		b.shoot("burst")
		b.press(".burst[href*='kind=election']")
		b.see("Page 1 of 10, 999 events")
		b.await("document.querySelectorAll('.events li').length", "100")
		b.await(`/^\d\d:\d\d:\d\d\.\d{3} UTC([+-][\d:]+)?$/.test(document.querySelector('time').innerText.replace(/^\d{4}-\S+ /, ''))`, "true")
	})
	b.atEachWidth("filters match the text on screen", func(b browser) {
		b.visit("timeline")
		b.fill("input[name=filter]", "ISR shrink")
		b.await("[...new Set([...document.querySelectorAll('.events .badge')].map((kind) => kind.lastChild.data))]", "ISR shrink")
		b.visit("map")
		b.fill("input[name=filter]", "big-437")
		b.await("[...document.querySelectorAll('a.column .index')].map((index) => index.innerText)", "437")
		b.visit("topics?filter=big-437", "big")
	})
	b.atEachWidth("the header is short, and the map keeps its labels", func(b browser) {
		b.visit("map?filter=big", "Page 1 of 3")
		b.await("document.querySelector('header').offsetHeight <= 90", "true")
		b.eval("document.querySelector('div.grid a.column:last-child').focus()")
		b.await("(({x, y, height}) => document.elementFromPoint(x + 5, y + height / 2)?.innerText)(document.querySelector('.names span + span').getBoundingClientRect())", "Broker 2")
		b.shoot("wide-map")
	})
}

func TestACopyThatIsDownShowsWhereItEnded(t *testing.T) {
	s := startSite(t, onlyKillsMatter())
	_, err := (&kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: "orders", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 0, Replicas: []int32{1, 2, 3}}, {Partition: 1, Replicas: []int32{2, 3, 1}}},
	}}}).RequestWith(s.ctx, s.client)
	testkit.Check(t, err)
	write := func(n int) {
		var records []*kgo.Record
		for i := range int32(2 * n) {
			records = append(records, &kgo.Record{Topic: "orders", Partition: i % 2})
		}
		s.write(records...)
	}
	write(12_345)
	b := openBrowser(t, s.console)
	b.visit("partition?topic=orders&partition=0")
	b.await(cells(4), "12,345,12,345,12,345")
	s.Kill(2)
	write(7)
	b.atEachWidth("last known end and lag", func(b browser) {
		b.visit("partition?topic=orders&partition=0", "last known to end at")
		b.await(cells(4, 5)+"[1]", "12,345last known|7last known")
		b.visit("none")
		b.visit("partition?topic=orders&partition=1", "last known to end at") // It led this one, so no leader saw its end.
		b.await(cells(4, 5)+"[0]", "≤\u00a012,345last known|≥\u00a07last known")
		b.await("[...document.querySelectorAll('.scroll, td')].every((box) => box.scrollWidth <= box.clientWidth)", "true")
		b.shoot("copy-down")
		b.visit("records?topic=orders&partition=9", "are 0 to 1")
		b.await("document.querySelectorAll('form input[name=partition]').length", "1")
	})
}

func TestTheDemoOutlivesItsTopicAndAFreeze(t *testing.T) {
	console, client := startDev(t)
	b := openBrowser(t, console)
	counts := func() (acknowledged, read int) {
		text := strings.ReplaceAll(b.eval("document.getElementById('traffic').innerText"), ",", "")
		if _, err := fmt.Sscanf(text, "%d acknowledged %d read", &acknowledged, &read); err == nil && read > acknowledged {
			t.Fatalf("the page says %q", text)
		}
		return acknowledged, read
	}
	// flows waits for more records than can have been in flight.
	flows := func() {
		t.Helper()
		from, _ := counts()
		testkit.Eventually(t, func() error {
			if acknowledged, read := counts(); read < from+300 {
				return fmt.Errorf("%d acknowledged and %d read, from %d", acknowledged, read, from)
			}
			return nil
		})
	}
	b.press("[data-action=traffic-on]")
	flows()
	_, err := kadm.NewClient(client).DeleteTopic(testkit.Context(t), "demo")
	testkit.Check(t, err)
	flows()
	b.press("[data-action=freeze][data-node='2']")
	testkit.Eventually(t, func() error {
		if counts(); !strings.Contains(b.eval("document.body.innerText"), "Broker 2 was fenced") {
			b.eval("location.hash = 'timeline?filter=fenced'")
			return errors.New("broker 2 is not fenced")
		}
		return nil
	})
	b.press("[data-action=start][data-node='2']")
	flows()
	b.atEachWidth("the buttons leave room for the page", func(b browser) {
		b.visit("overview", "Brokers up")
		b.await("document.querySelector('main').offsetTop < innerHeight / 3", "true")
		b.shoot("dev")
	})
}
