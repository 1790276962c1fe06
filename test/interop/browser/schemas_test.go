//go:build browser

package browser

import (
	"encoding/binary"
	"net"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestSchemasAndTheirRecordsAreShown(t *testing.T) {
	const subject = "<img src=x>-value"
	long := strings.Repeat("x", 100_000) + "-end"
	console, client := startDev(t)
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(console, "http://"))
	number, _ := strconv.Atoi(port)
	registry, err := sr.NewClient(sr.URLs("http://" + net.JoinHostPort(host, strconv.Itoa(number+1))))
	testkit.Check(t, err)
	for _, more := range []string{"", `,{"name":"note","type":["null","string"],"default":null,"doc":"<script>"}`} {
		_, err := registry.CreateSchema(testkit.Context(t), subject, sr.Schema{Schema: `{"type":"record","name":"Order","fields":[{"name":"sku","type":"string"}` + more + `]}`})
		testkit.Check(t, err)
	}
	testkit.CreateTopic(t, kadm.NewClient(client), "orders", 1, 3)
	testkit.Check(t, client.ProduceSync(testkit.Context(t),
		&kgo.Record{Topic: "orders", Value: []byte("\x00\x00\x00\x00\x02\x06<b>\x00")},
		&kgo.Record{Topic: "orders", Value: []byte("\x00\x00\x00\x00\x01\x06")},
		&kgo.Record{Topic: "orders", Value: append(binary.AppendVarint([]byte("\x00\x00\x00\x00\x01"), int64(len(long))), long...)},
	).FirstErr())

	b := openBrowser(t, console)
	b.visit("subjects", subject, "AVRO", "BACKWARD")
	b.visit("subject?subject="+url.QueryEscape(subject), "From version 1 to version 2", `+      "name": "note",`, "<script>")
	b.shoot("subject")
	b.visit("subject?version=1&against=2&subject="+url.QueryEscape(subject), "From version 2 to version 1", `-      "name": "note",`)
	if made := b.eval("String(document.querySelectorAll('main img, main script').length)"); made != "0" {
		t.Errorf("%s elements were made from text", made)
	}
	b.atEachWidth("records are searched as decoded", func(b browser) {
		b.visit("records?topic=orders", `{"sku":"<b>","note":null}`, "Not decoded:", "it does not fit")
		b.fill("[name=field]", "sku ~ X-END")
		b.await(shownRecords, "0-2")
		b.press(".toggle")
		b.see(`"sku": "`+long+`"`, "decoded")
	})
}
