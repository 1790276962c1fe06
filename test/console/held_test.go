package console

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestATransactionIsNotAsOldAsItsRecords(t *testing.T) {
	site, cluster := serve(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"transaction.state.log.num.partitions": "1"}}, 1, nil)
	u := connect(t, cluster.Addrs(), kgo.TransactionalID("backfill"), kgo.TransactionTimeout(10*time.Minute))
	testkit.CreateTopic(t, u.admin, "orders", 1, 1)
	began := time.Now().UnixMilli()
	testkit.Check(t, u.BeginTransaction())
	u.write(&kgo.Record{Topic: "orders", Timestamp: time.Now().Add(-24 * time.Hour)})

	var reply struct {
		Page struct {
			Held []struct{ Since int64 }
		}
	}
	body := site.await("/api/records?topic=orders", ok, `"transactionalId":"backfill"`).body
	testkit.Check(t, json.Unmarshal([]byte(body), &reply))
	if since := reply.Page.Held[0].Since; since < began || since > time.Now().UnixMilli() {
		t.Errorf("a transaction that began at %d is shown as %s", began, body)
	}
}
