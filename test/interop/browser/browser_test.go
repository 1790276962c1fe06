//go:build browser

package browser

import (
	"context"
	"flag"
	"fmt"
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

	"github.com/tidemark-log/tidemark/internal/testkit"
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
	testkit.Check(t, err)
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
	testkit.Check(b.t, chromedp.Do(ctx, steps...))
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	testkit.Check(b.t, err)
	return value
}

// see waits until the page shows every one of wanted.
func (b browser) see(wanted ...string) {
	b.t.Helper()
	testkit.Check(b.t, testkit.Await(testkit.Context(b.t), func() error {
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

// fill types over a field's text, and then presses Enter.
func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.Focus(selector))
	b.eval("document.activeElement.select()")
	b.do(chromedp.KeyEvent("\b" + text + "\r"))
}

// await waits until an expression has a value.
func (b browser) await(expression, want string) {
	b.t.Helper()
	testkit.Check(b.t, testkit.Await(testkit.Context(b.t), func() error {
		if got := b.eval(expression); got != want {
			return fmt.Errorf("%s is %.2000q, want %.2000q. The page:\n%.2000s", expression, got, want, b.eval("document.body.innerText"))
		}
		return nil
	}))
}

// lacks checks the page as it is now.
func (b browser) lacks(unwanted ...string) {
	b.t.Helper()
	text := b.eval("document.body.innerText")
	for _, each := range unwanted {
		if strings.Contains(text, each) {
			b.t.Errorf("the page shows %q:\n%.4000s", each, text)
		}
	}
}

// atEachWidth runs a subtest on a desktop and on a phone. Each starts on a page that does
// not exist, and must end on one that needs no scrolling sideways and has made no element from text.
func (b browser) atEachWidth(name string, test func(browser)) {
	b.t.Helper()
	for _, width := range []int64{1280, 390} {
		b.t.Run(fmt.Sprint(name, " at ", width), func(t *testing.T) {
			b := browser{t, b.ctx}
			b.do(chromedp.EmulateViewport(width, 720))
			b.visit("none")
			test(b)
			b.await("document.documentElement.scrollWidth <= innerWidth", "true")
			b.await("document.querySelectorAll('main img, main script').length", "0")
		})
	}
}

// shoot adds "-phone" to the name on a narrow screen.
func (b browser) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	if b.eval("innerWidth < 700") == "true" {
		name += "-phone"
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		testkit.Check(b.t, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		testkit.Check(b.t, err)
		testkit.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
	}
}
