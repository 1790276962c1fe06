//go:build browser

package browser

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// plotted is whether the page's first plot has a line between two points.
const plotted = "document.querySelector('.plot .series0').getAttribute('d').includes('L')"

// allChecked must be waited for: a broker that is slow to answer is left out of one refresh.
const allChecked = "!document.body.innerText.includes('Not checked')"

// cells returns an expression for some columns of the page's first table.
func cells(columns ...int) string {
	return fmt.Sprintf("[...document.querySelector('tbody')?.rows ?? []].map((row) => %s.map((i) => row.cells[i]?.textContent).join('|'))",
		strings.ReplaceAll(fmt.Sprint(columns), " ", ","))
}

// writeLags leaves the group "billing" at offset 10 of a partition that holds 60 to 99, and with
// no commit in one that holds 7 records. The group "audit" has read all of a transactional topic.
func writeLags(s site) {
	testkit.CreateTopic(s.t, s.admin, "orders", 2, 3)
	var records []*kgo.Record
	for i := range 107 {
		// The records share a batch, in which only the next one to read is three hours old.
		age := map[bool]time.Duration{true: 3 * time.Hour, false: 10 * time.Hour}[i == 60]
		if i > 60 {
			age = 0
		}
		records = append(records, &kgo.Record{Topic: "orders", Partition: int32(i / 100), Timestamp: time.Now().Add(-age)})
	}
	s.write(records...)
	s.commit("billing", "orders", 0, 10)
	var before kadm.Offsets
	before.AddOffset("orders", 0, 60, -1)
	deleted, err := s.admin.DeleteRecords(s.ctx, before)
	testkit.Check(s.t, err)
	testkit.Check(s.t, deleted.Error())

	testkit.Check(s.t, openTransaction(s).EndTransaction(s.ctx, kgo.TryCommit))
	s.commit("audit", "sales", 0, 3)
}

func TestAGroupSaysWhyItIsBehind(t *testing.T) {
	s := startSite(t, nil)
	writeLags(s)
	testkit.CreateTopic(t, s.admin, "mail", 2, 3)
	for _, name := range []string{"north", "south"} {
		s.connect(kgo.ClientID(name), kgo.ConsumerGroup("post"), kgo.ConsumeTopics("mail"), kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(200*time.Millisecond))
	}
	described := s.tidemark("groups", "--describe", "--group", "billing")
	for _, same := range []string{"billing orders 0 10 100 90", "orders-0: 50 of its lag of 90 were deleted", "orders-1: no commit, and 7 records wait"} {
		if !strings.Contains(described, same) {
			t.Errorf("the command does not say %q, as the pages do: %s", same, described)
		}
	}
	b := openBrowser(t, s.console)
	b.visit("topic?topic=orders", "Throughput") // Its plots fill meanwhile.
	b.atEachWidth("missed records, no commit and lag in time", func(b browser) {
		b.visit("groups", "50 missed", "No commit in 1 partition, where 7 records wait")
		b.await(cells(2, 3), "1|0 s,90|3 h,No commit|–")
		b.await(allChecked, "true")
		b.shoot("groups")
		b.press("a[href$='group=billing']")
		b.see("90 records")
		b.await(cells(1, 3, 4), "90|10|100,7 records wait|No commit|7")
		b.await(plotted, "true")
		b.shoot("group")
		b.press("[aria-label='Browse the records that wait in orders-0']")
		b.await(shownRecords, inPartition0(run(60, 99)))
	})
	b.atEachWidth("which member has which partition", func(b browser) {
		b.visit("group?group=post")
		b.await(cells(0, 5), "mail-0|north,mail-1|south")
		b.see("mail: 0", "mail: 1")
		b.shoot("members")
	})
	b.atEachWidth("a topic's size and traffic", func(b browser) {
		b.visit("topic?topic=orders", "one copy", "all copies")
		b.await(plotted, "true")
		testkit.Eventually(b.t, func() error {
			s.write(&kgo.Record{Topic: "orders", Partition: 1, Value: make([]byte, 1000)})
			if figures := b.eval("[...document.querySelectorAll('.chart strong:first-child')].slice(0, 3).map((n) => parseFloat(n.innerText) > 0)"); figures != "true,true,true" {
				return fmt.Errorf("of the sizes and the bytes written, these are above 0: %s", figures)
			}
			return nil
		})
		b.shoot("topic")
	})
}

func TestWhatCouldNotBeCheckedIsSaid(t *testing.T) {
	ca := authtest.NewAuthority(t)
	security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, "node")})
	testkit.Check(t, err)
	s := startSite(t, authtest.Merge(ca.Secured(t, "watcher"), map[string]string{"offsets.topic.replication.factor": "1"}),
		kgo.DialTLSConfig(security.TLS("127.0.0.1")), kgo.SASL(security.SASL))
	for i := range 12 {
		testkit.CreateTopic(t, s.admin, fmt.Sprintf("single-%02d", i), 1, 1)
	}
	s.commit("billing", "single-00", 0, 0)
	_, err = s.admin.CreateACLs(s.ctx, kadm.NewACLs().Clusters().Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:watcher"))
	testkit.Check(t, err)

	b := openBrowser(t, s.console+"/healthz")
	b.logIn(s.console, "watcher")
	b.atEachWidth("few rights", func(b browser) {
		b.visit("groups", "any group that User:watcher lacks the right to Describe", "No groups among those that could be checked")
		b.visit("doctor", "any topic that User:watcher lacks the right to Describe", "the brokers' settings: User:watcher lacks")
		b.lacks("Every partition outlasts", "single-")
	})
	b.logIn(s.console, "node")
	b.atEachWidth("all findings", func(b browser) {
		b.visit("doctor", "single-00", " more")
		b.lacks("single-11")
		b.await(allChecked, "true")
		b.press(".finding:has(details) summary")
		b.see("single-11")
	})
	s.Kill(2)
	b.atEachWidth("a coordinator that is down", func(b browser) {
		b.visit("groups", "Not checked:", "the groups in 1 of the 3 partitions of __consumer_offsets")
		b.visit("group?group=nobody", "may be among the groups in 1 of the 3")
		b.visit("doctor", "the disks and the clients of broker 2: it is down")
		b.shoot("unchecked")
	})
}

// logIn opens the console with a user's password on every request.
func (b browser) logIn(console, user string) {
	b.t.Helper()
	basic := base64.StdEncoding.EncodeToString([]byte(user + ":" + authtest.Password(user)))
	_, err := chromedp.Call(b.ctx, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: network.Headers{"Authorization": "Basic " + basic}})
	testkit.Check(b.t, err)
	b.do(chromedp.Navigate(console))
}
