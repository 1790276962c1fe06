//go:build browser

package browser

import (
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/internal/tools/dev"
)

// startDev starts the cluster of `tidemark dev`, and returns its console's address and a client.
func startDev(t *testing.T, opts ...kgo.Opt) (string, *kgo.Client) {
	t.Helper()
	t.Parallel()
	ports := dev.Ports(testutil.PortRange(t))
	cluster, err := dev.Start(testkit.Context(t), dev.Options{Ports: ports, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, cluster.Stop()) })
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(ports.Brokers()...), kgo.MetadataMinAge(20*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	testkit.Check(t, err)
	t.Cleanup(client.Close)
	return "http://" + ports.Console(), client
}

func TestANewcomerWatchesAFailover(t *testing.T) {
	console, client := startDev(t)
	b := openBrowser(t, console)
	b.see("Healthy", "Broker 3", "3 of 3")
	b.press("[data-action=traffic-on]")
	b.visit("groups", "demo-reader", "Stable")
	b.visit("partition?topic=demo&partition=0", "Each copy of the log")
	topics, err := kadm.NewClient(client).ListTopics(testkit.Context(t), "demo")
	testkit.Check(t, err)
	leader := topics["demo"].Partitions[0].Leader
	b.see(fmt.Sprint("Leader\nbroker ", leader))

	b.press(fmt.Sprintf("[data-action=kill][data-node='%d']", leader))
	b.see(fmt.Sprintf("Node %d stopped", leader), "leads demo-0 in epoch", fmt.Sprintf("Broker %d left the ISR of demo-0", leader), "does not answer")
	b.shoot("partition")
	b.visit("overview", "Serving, with fewer copies", "2 of 3")
	b.shoot("overview")
	b.visit("map", "demo", fmt.Sprintf("Broker %d (down)", leader))
	b.shoot("map")
	b.visit("doctor", "Nodes are down", "would take no writes")
	b.shoot("doctor")

	b.press(fmt.Sprintf("[data-action=start][data-node='%d']", leader))
	b.visit("timeline", "Healthy")
	b.shoot("timeline")
	b.do(chromedp.Focus("input[name=filter]"), chromedp.KeyEvent("of demo-0"))
	b.see(fmt.Sprintf("Broker %d joined the ISR of demo-0", leader), ", 0 failed")
	if typed := b.eval("document.activeElement.value"); typed != "of demo-0" {
		t.Errorf("after the page was redrawn, the field with the focus holds %q", typed)
	}
	for _, page := range [][]string{
		{"topics", "__consumer_offsets"}, {"topic?topic=demo", "retention.bytes", "inherited settings"},
		{"records?topic=demo", `"customer":"c-`}, {"groups", "demo-reader"}, {"group?group=demo-reader", "demo-0", "127.0.0.1"},
	} {
		b.visit(page[0], page[1:]...)
		name, _, _ := strings.Cut(page[0], "?")
		b.shoot(name)
	}
}

const hostile = `"><img src=x onerror="document.title='owned'"><script>document.title='owned'</script>`

func TestWhatClientsWriteStaysText(t *testing.T) {
	console, client := startDev(t, kgo.ClientID(hostile), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	ctx, admin := testkit.Context(t), kadm.NewClient(client)
	testkit.CreateTopic(t, admin, "orders", 1, 3)
	testkit.Check(t, client.ProduceSync(ctx,
		&kgo.Record{Topic: "orders", Key: []byte("k" + hostile), Value: []byte("v" + hostile), Headers: []kgo.RecordHeader{{Key: "h" + hostile}}},
		&kgo.Record{Topic: "orders", Value: []byte("\x1b[2J\u202egnp.exe\xff")},
		&kgo.Record{Topic: "orders", Value: []byte(`{"id":12345678901234567890,"tags":["a, b",{}]}`)},
	).FirstErr())
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 1, -1)
	testkit.Check(t, testkit.Await(ctx, func() error { return admin.CommitAllOffsets(ctx, hostile, offsets) }))

	b := openBrowser(t, console)
	for page, wanted := range map[string][]string{
		"records?topic=orders": {"k" + hostile, "v" + hostile, "h" + hostile[:60], "1b 5b 32 4a", "null"},
		"records?topic=orders&contains=" + url.QueryEscape(hostile): {"1 found", "v" + hostile},
		"record?topic=orders&offset=0":                              {"k" + hostile, "v" + hostile, "h" + hostile},
		"record?topic=orders&offset=1&format=text":                  {`\u001b[2J\u202egnp.exe`},
		"record?topic=orders&offset=2":                              {"{\n  \"id\": 12345678901234567890,\n  \"tags\": [\n    \"a, b\",\n    {}\n  ]\n}"},
		"groups":                                                    {hostile},
		"group?group=" + url.QueryEscape(hostile):                   {"Group " + hostile},
		"topic?topic=" + url.QueryEscape(hostile):                   {"There is no topic", "<script>"},
		"doctor": {"acks 0 or 1", "<script>"},
	} {
		b.visit(page, wanted...)
		if made := b.eval("document.querySelectorAll('main img, main script').length + document.title"); !strings.HasPrefix(made, "0") || strings.Contains(made, "owned") {
			t.Errorf("%s took text for markup: %s", page, made)
		}
	}
}
