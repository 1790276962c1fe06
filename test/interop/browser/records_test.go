//go:build browser

package browser

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// shownRecords lists the rows, each as partition-offset.
const shownRecords = "[...document.querySelectorAll('[data-hit]')].map((row) => row.dataset.hit).join(' ')"

// The topic "orders" has a record each second from firstOrder on, in each of three partitions in turn.
const orders = 120

var firstOrder = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

func writeOrders(s site) {
	testkit.CreateTopic(s.t, s.admin, "orders", 3, 3)
	var records []*kgo.Record
	for i := range orders {
		records = append(records, &kgo.Record{
			Topic: "orders", Partition: int32(i % 3), Timestamp: firstOrder.Add(time.Duration(i) * time.Second), Key: fmt.Append(nil, "order-", i),
			Value: fmt.Appendf(nil, `{"id":%d,"customer":{"id":%d,"city":%q},"total":%d.5,"items":[{"sku":"tea-%d","count":2}],"paid":true}`,
				i, i%40, []string{"Oslo", "Lima", "Perth", "Zürich"}[i%4], i, i%7),
			Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("web")}, {Key: "trace", Value: fmt.Append(nil, "t", i%60)}},
		})
	}
	s.write(records...)
}

// rowsOf returns what shownRecords gives for some orders.
func rowsOf(numbers ...int) string {
	rows := make([]string, len(numbers))
	for i, n := range numbers {
		rows[i] = fmt.Sprintf("%d-%d", n%3, n/3)
	}
	return strings.Join(rows, " ")
}

// run counts from first to last, up or down.
func run(first, last int) (numbers []int) {
	for n := first; n != last; n += max(-1, min(1, last-first)) {
		numbers = append(numbers, n)
	}
	return append(numbers, last)
}

func (b browser) pressOlder() {
	b.t.Helper()
	b.press("#foot [data-search=more]")
}

func TestFindingARecord(t *testing.T) {
	s := startSite(t, nil)
	writeOrders(s)
	b := openBrowser(t, s.console)
	b.atEachWidth("newest first across the partitions", func(b browser) {
		b.visit("records?topic=orders")
		b.await(shownRecords, rowsOf(run(119, 70)...))
		b.pressOlder()
		b.await(shownRecords, rowsOf(run(119, 20)...))
		b.pressOlder()
		b.await(shownRecords, rowsOf(run(119, 0)...))
		b.see("120 records · that is all")
	})
	b.atEachWidth("from a time or an offset", startAnywhere)
	b.atEachWidth("by key, text, header and field", filterOrders)
	b.atEachWidth("a mistake keeps the form", func(b browser) {
		b.visit("records?topic=orders&partition=7", "There is no partition 7. The partitions of orders are 0 to 2.")
		b.fill("[name=partition]", "2")
		b.see("40 records")
		b.fill("[name=field]", "total >")
		b.see("has no value")
		b.fill("[name=field]", "total > 118")
		b.await(shownRecords, rowsOf(119))
	})
	b.atEachWidth("a record is copied and downloaded", copyAnOrder)
	b.atEachWidth("a search is stopped and goes on", stopASearch)
	b.atEachWidth("live", func(b browser) {
		topic := "live" + b.eval("innerWidth")
		testkit.CreateTopic(b.t, s.admin, topic, 2, 3)
		b.visit("records?start=live&key=k*&topic="+topic, "Waiting for records")
		s.write(&kgo.Record{Topic: topic, Key: []byte("k1"), Timestamp: firstOrder}, &kgo.Record{Topic: topic, Key: []byte("other")})
		b.await(shownRecords, "0-0")
		b.do(chromedp.Focus(".toggle"))
		s.write(&kgo.Record{Topic: topic, Partition: 1, Key: []byte("k2")})
		b.await(shownRecords, "1-0 0-0")
		b.await("document.activeElement.ariaLabel", "Partition 0, offset 0")
		b.press("[data-search=stop]")
		b.see("Paused")
		s.write(&kgo.Record{Topic: topic, Partition: 1, Key: []byte("k3")})
		b.press("[data-search=more]")
		b.await(shownRecords, "1-1 1-0 0-0")
	})
}

func startAnywhere(b browser) {
	b.visit("records?topic=orders", "50 records")
	b.do(chromedp.Focus("[name=start]"), chromedp.KeyEvent(kb.ArrowDown))
	b.await(shownRecords, rowsOf(run(0, 49)...))
	b.do(chromedp.KeyEvent(kb.End))
	b.fill("[name=offset]", "38")
	b.await(shownRecords, rowsOf(run(114, 119)...))

	at := url.QueryEscape(firstOrder.Add(100 * time.Second).Format(time.RFC3339))
	b.visit("records?topic=orders&start=since&time=" + at)
	b.await(shownRecords, rowsOf(run(100, 119)...))
	b.do(chromedp.Focus("[name=start]"), chromedp.KeyEvent(kb.ArrowDown)) // Back from the same time, as the form has it.
	b.press("[type=submit]")
	b.await(shownRecords, rowsOf(run(100, 51)...))
}

func filterOrders(b browser) {
	b.visit("records?topic=orders", "50 records")
	b.do(chromedp.Focus(".toggle"), chromedp.KeyEvent("/"))
	b.await("document.activeElement.name", "contains")
	b.fill(":focus", "ZÜRICH")
	b.see("30 found · searched to the end")
	b.await("document.querySelector('mark').innerText", "Zürich")
	b.fill("[name=field]", "customer.id = 7")
	b.await(shownRecords, rowsOf(87, 47, 7))
	b.do(chromedp.Focus(".toggle"), chromedp.KeyEvent(kb.ArrowDown+"\r"))
	b.see(`"sku": "tea-5"`, `tidemark consume --topic orders --from-beginning --contains 'ZÜRICH' --field 'customer.id = 7'`)
	b.shoot("records")
	b.fill("[name=header]", "trace=t*7")
	b.fill("[name=key]", "order-4*")
	b.await(shownRecords, rowsOf(47))

	// The address alone gives the same, and Back undoes a filter.
	b.do(chromedp.Reload())
	b.await(shownRecords, rowsOf(47))
	b.do(chromedp.Focus("[name=key]"))
	b.eval("history.back()")
	b.await(shownRecords, rowsOf(87, 47, 7))
	b.await("document.activeElement.value", "")
	b.fill("[name=key]", "order-4")
	b.see("No record passes these filters.")
}

func copyAnOrder(b browser) {
	const value = `{"id":5,"customer":{"id":5,"city":"Lima"},"total":5.5,"items":[{"sku":"tea-5","count":2}],"paid":true}`
	record := fmt.Sprintf(`{"topic":"orders","partition":2,"offset":1,"timestamp":%d,"key":"order-5","value":%q,`+
		`"headers":[{"key":"source","value":"web"},{"key":"trace","value":"t5"}]}`+"\n", firstOrder.UnixMilli()+5000, value)
	b.visit("record?topic=orders&partition=2&offset=1", `"city": "Lima"`, "2026-03-01T09:00:05.000Z")
	b.shoot("record")
	// Headless Chromium shares its clipboard with nothing, so this notes what the page hands it.
	b.eval("navigator.clipboard.writeText = async (text) => { window.copied = text }")
	for what, want := range map[string]string{"value": value, "record": record, "link": b.eval("location.origin") + "/#/record?topic=orders&partition=2&offset=1"} {
		b.press("[data-copy=" + what + "]")
		b.await("window.copied", want)
	}
	for link, want := range []string{"orders-2-1.json " + record, "orders-2-1.value " + value} {
		b.eval(fmt.Sprintf(`fetch(document.querySelectorAll('a[download]')[%d].href).then(async (r) => {
			window.saved = r.headers.get('Content-Disposition') + ' ' + await r.text() })`, link))
		b.await("window.saved", "attachment; filename="+want)
	}
	b.press("[data-format=hex]")
	b.see("7b 22 69 64 22 3a 35")
	b.press("[aria-label='Find records with this key']")
	b.await(shownRecords, rowsOf(5))
}

// stopASearch holds back the search's second step, as a long topic would.
func stopASearch(b browser) {
	b.eval(`(() => {
		const send = fetch;
		window.step = 'not sent';
		window.fetch = (path, options) => options?.method !== 'POST' ? send(path, options) : new Promise((_, fail) => {
			window.fetch = send;
			window.step = 'held';
			options.signal.onabort = () => { window.step = 'aborted'; fail(options.signal.reason) };
		});
	})()`)
	b.visit("records?topic=orders&contains=paid")
	// On a slow machine, the first step ends before it has filled the page.
	b.await("window.step === 'held' || document.querySelector('#foot [data-search=more]') !== null", "true")
	if b.eval("window.step") != "held" {
		b.pressOlder()
	}
	b.see(" found so far · ", "% searched")
	b.await("document.querySelector('#progress').value > 0.3 && document.querySelector('#progress').value < 0.5", "true")
	b.press("#action [data-search=stop]")
	b.see("stopped at ")
	b.await("window.step", "aborted")
	b.press("#action [data-search=more]")
	b.await("document.querySelector('#progress')", "null")
	b.await(fmt.Sprintf("%s.startsWith(%q)", shownRecords, rowsOf(run(119, 70)...)), "true")
}

func TestRecordsAreShownAsTheyAre(t *testing.T) {
	s := startSite(t, map[string]string{"log.cleaner.backoff.ms": "50"}, kgo.ProducerBatchCompression(kgo.NoCompression()))
	b := openBrowser(t, s.console)
	kept, till := writeCompacted(s), openTransaction(s)

	testkit.CreateTopic(t, s.admin, "large", 1, 3)
	for i := range 60 {
		s.write(&kgo.Record{Topic: "large", Value: fmt.Appendf(nil, `{"n":%d,"padding":"%s","last":"end-%d"}`, i, strings.Repeat("x", 150_000*(1+i/59)), i)})
	}
	many := &kgo.Record{Topic: "large"}
	for i := range 20 {
		many.Headers = append(many.Headers, kgo.RecordHeader{Key: fmt.Sprint("name", i), Value: fmt.Append(nil, "value", i)})
	}
	s.write(many)

	b.atEachWidth("large records, and all of each", func(b browser) {
		b.visit("records?topic=large", "+16")
		b.await(shownRecords, inPartition0(run(60, 11)))
		b.press("#record-0-60 .toggle")
		b.see("name16", "value19")
		b.press("#record-0-59 .toggle")
		b.press("[data-whole]")
		b.see(`"last": "end-59"`)
		b.fill("[name=contains]", "END-33")
		b.see("1 found", `"last":"end-33"`)
	})
	b.atEachWidth("a compacted topic", func(b browser) {
		b.visit("records?topic=compacted")
		b.await(shownRecords, inPartition0(kept[:50]))
		b.pressOlder()
		b.await(shownRecords, inPartition0(kept))
		b.see("that is all")
	})
	b.atEachWidth("an open transaction", func(b browser) {
		id, _, err := till.ProducerID(s.ctx)
		testkit.Check(b.t, err)
		b.visit("records?topic=sales", fmt.Sprintf("2 offsets of sales-0, from 1 on. Producer %d (till) has a transaction open there since ", id))
		b.await(shownRecords, "0-0")
		b.shoot("held")
	})
	testkit.Check(t, till.EndTransaction(s.ctx, kgo.TryAbort))
	b.press("[data-search=again]")
	b.see("aborted", "behind it")

	testkit.CreateTopic(t, s.admin, "single", 3, 1)
	s.write(&kgo.Record{Topic: "single"}, &kgo.Record{Topic: "single", Partition: 1}, &kgo.Record{Topic: "single", Partition: 2})
	s.Kill(2)
	b.atEachWidth("a partition with no leader", func(b browser) {
		b.visit("records?topic=single", "Not searched:", "2 records · 1 partition could not be searched")
	})
}

func inPartition0(offsets []int) string {
	return "0-" + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(offsets), "[]")), " 0-")
}

// writeCompacted returns the offsets that are left, newest first. There are long gaps between them.
func writeCompacted(s site) (kept []int) {
	testkit.CreateTopic(s.t, s.admin, "compacted", 1, 3, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	var records []*kgo.Record
	for i := range 7000 {
		records = append(records, &kgo.Record{Topic: "compacted", Key: fmt.Append(nil, i/100), Value: []byte("v")})
	}
	s.write(records...)
	s.write(&kgo.Record{Topic: "compacted", Key: []byte("closes the segment"), Value: []byte("v"), Timestamp: time.Now().Add(time.Second)})
	kept = append(kept, 7000)
	for offset := 6999; offset > 0; offset -= 100 {
		kept = append(kept, offset)
	}
	testkit.Eventually(s.t, func() error {
		reader := s.connect(testkit.FromStart("compacted", 0))
		defer reader.Close()
		for want := 99; want < 7000; {
			for _, r := range reader.PollFetches(testkit.Context(s.t)).Records() {
				if r.Offset != int64(min(want, 7000)) {
					return fmt.Errorf("offset %d has not been compacted", r.Offset)
				}
				want += 100
			}
		}
		return nil
	})
	return kept
}

// openTransaction leaves one open in the topic "sales", with a record before it and one behind it.
func openTransaction(s site) *kgo.Client {
	testkit.CreateTopic(s.t, s.admin, "sales", 1, 3)
	till := s.connect(kgo.TransactionalID("till"), kgo.TransactionTimeout(10*time.Minute))
	s.write(&kgo.Record{Topic: "sales", Value: []byte("before it")})
	testkit.Check(s.t, till.BeginTransaction())
	testkit.Check(s.t, till.ProduceSync(s.ctx, &kgo.Record{Topic: "sales", Value: []byte("in it"), Timestamp: time.Now().Add(-5 * time.Minute)}).FirstErr())
	s.write(&kgo.Record{Topic: "sales", Value: []byte("behind it")})
	return till
}
