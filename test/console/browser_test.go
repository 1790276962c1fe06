//go:build browser

package console

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page, light and dark, in this directory")

// browser is a tab of headless Chromium. Any complaint in its console fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, address string) browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	rig.Check(t, err)
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); closeBrowser(); listening.Wait() })
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" { // A page may be told 404 or 503, and then shows why.
				t.Errorf("the browser says: %s", m)
			}
		}
	})
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(address))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	rig.Check(b.t, chromedp.Do(ctx, steps...))
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	rig.Check(b.t, err)
	return value
}

// see waits until the page shows every one of wanted.
func (b browser) see(wanted ...string) {
	b.t.Helper()
	rig.Check(b.t, rig.Await(rig.Context(b.t), func() error {
		time.Sleep(50 * time.Millisecond)
		text := b.eval("document.body.innerText")
		if i := slices.IndexFunc(wanted, func(want string) bool { return !strings.Contains(text, want) }); i >= 0 {
			return fmt.Errorf("the page lacks %q:\n%.4000s", wanted[i], text)
		}
		return nil
	}))
}

func (b browser) visit(page string, wanted ...string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("location.hash = %q", page))
	name, _, _ := strings.Cut(page, "?")
	b.do(chromedp.WaitReady("#page-" + name))
	b.see(wanted...)
}

// press uses the keyboard alone.
func (b browser) press(selector string) {
	b.t.Helper()
	b.do(chromedp.Focus(selector), chromedp.KeyEvent("\r"))
}

func (b browser) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		rig.Check(b.t, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		rig.Check(b.t, err)
		rig.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
	}
}

func TestANewcomerWatchesAFailover(t *testing.T) {
	site, brokers := startDev(t)
	b := openBrowser(t, site.base)
	b.see("Healthy", "Broker 3", "3 of 3")
	b.press("[data-action=traffic-on]")
	b.visit("groups", "demo-reader", "Stable")
	b.visit("partition?topic=demo&partition=0", "Each copy of the log")
	topics, err := connect(t, brokers).admin.ListTopics(rig.Context(t), "demo")
	rig.Check(t, err)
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
		{"records?topic=demo&format=json", `"customer": "c-`}, {"groups", "demo-reader"}, {"group?group=demo-reader", "demo-0", "127.0.0.1"},
	} {
		b.visit(page[0], page[1:]...)
		name, _, _ := strings.Cut(page[0], "?")
		b.shoot(name)
	}
}

func TestWhatClientsWriteStaysText(t *testing.T) {
	const hostile = `"><img src=x onerror="document.title='owned'"><script>document.title='owned'</script>`
	site, brokers := startDev(t)
	u := connect(t, brokers, kgo.ClientID(hostile), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	u.create("orders", 1)
	u.write(
		&kgo.Record{Topic: "orders", Key: []byte("k" + hostile), Value: []byte("v" + hostile), Headers: []kgo.RecordHeader{{Key: "h" + hostile}}},
		&kgo.Record{Topic: "orders", Value: []byte("\x1b[2J\u202egnp.exe\xff")},
		&kgo.Record{Topic: "orders", Value: []byte(`{"id":12345678901234567890,"tags":["a, b",{}]}`)},
	)
	u.commit(hostile, "orders", 1)

	b := openBrowser(t, site.base)
	for page, wanted := range map[string][]string{
		"records?topic=orders":                    {"k" + hostile, "v" + hostile, "h" + hostile, `\u001b[2J\u202egnp.exe`, "null"},
		"records?topic=orders&format=hex":         {"1b 5b 32 4a"},
		"records?topic=orders&format=json":        {"{\n  \"id\": 12345678901234567890,\n  \"tags\": [\n    \"a, b\",\n    {}\n  ]\n}"},
		"groups":                                  {hostile},
		"group?group=" + url.QueryEscape(hostile): {"Group " + hostile},
		"topic?topic=" + url.QueryEscape(hostile): {"There is no topic", "<script>"},
		"doctor": {"acks 0 or 1", "<script>"},
	} {
		b.visit(page, wanted...)
		if made := b.eval("document.querySelectorAll('main img, main script').length + document.title"); !strings.HasPrefix(made, "0") || strings.Contains(made, "owned") {
			t.Errorf("%s took text for markup: %s", page, made)
		}
	}
}

func TestPromtoolAcceptsTheMetricsAndTheAlerts(t *testing.T) {
	site, _ := busyBroker(t)
	lint := rig.Command(rig.Context(t), "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(site.await("/metrics", ok, "tidemark_consumer_lag_seconds").body)
	rig.Run(t, lint).OK(t)
	rig.Run(t, rig.Command(rig.Context(t), "promtool", "check", "rules", "../../deploy/prometheus/alerts.yml")).OK(t)
	rig.Run(t, rig.Command(rig.Context(t), "promtool", "test", "rules", "../../deploy/prometheus/alerts_test.yml")).OK(t)
}
