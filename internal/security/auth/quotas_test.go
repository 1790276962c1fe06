package auth

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// quotasOf limits the entities to 100, 200 and so on bytes a second, with a
// burst of one second.
func quotasOf(entities ...metadata.QuotaEntity) *Quotas {
	var records []metadata.Record
	for i, e := range entities {
		records = append(records, &metadata.QuotaRecord{Entity: e, Limits: map[string]float64{string(ProducedBytes): float64(100 * (i + 1))}})
	}
	return newQuotas(config.Security{QuotaWindow: time.Second, QuotaWindows: 2}, imageOf(records...))
}

func TestTheMostSpecificQuotaApplies(t *testing.T) {
	ann, app, anyone := metadata.QuotaName{Set: true, Name: "ann"}, metadata.QuotaName{Set: true, Name: "app"}, metadata.QuotaName{Set: true, Default: true}
	kafkasOrder := []metadata.QuotaEntity{
		{User: ann, ClientID: app}, {User: ann, ClientID: anyone}, {User: ann},
		{User: anyone, ClientID: app}, {User: anyone, ClientID: anyone}, {User: anyone}, {ClientID: app}, {ClientID: anyone},
	}
	for i := range kafkasOrder {
		if burst, _ := quotasOf(kafkasOrder[i:]...).Burst(ProducedBytes, new(NewIdentity("ann", "h")), "app"); burst != 100 {
			t.Errorf("%+v lost to the quota of %v", kafkasOrder[i], burst)
		}
	}
}

func TestDebtIsWaitedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quotasOf(metadata.QuotaEntity{User: metadata.QuotaName{Set: true, Default: true}})
		expect := func(user, clientID string, amount float64, want time.Duration) {
			t.Helper()
			if got := q.Charge(ProducedBytes, new(NewIdentity(user, "h")), clientID, amount); got != want {
				t.Errorf("%s must wait %v, not %v", user, want, got)
			}
		}
		expect("ann", "a", 100, 0)
		expect("ann", "b", 300, 3*time.Second) // A user's clients share the quota.
		expect("bob", "a", 100, 0)             // A default is each user's own.
		time.Sleep(2 * time.Second)
		expect("ann", "a", 0, time.Second)
		time.Sleep(time.Hour)
		expect("ann", "a", 200, time.Second) // Idleness saves up one burst at most.
		if len(q.buckets) != 1 {
			t.Errorf("%d buckets are kept", len(q.buckets))
		}
	})
}

func TestInventedClientIDsTakeBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, id := quotasOf(metadata.QuotaEntity{ClientID: metadata.QuotaName{Set: true, Default: true}}), NewIdentity("ann", "h")
		var wait time.Duration
		for i := range maxBuckets + 3 {
			wait = q.Charge(ProducedBytes, &id, strconv.Itoa(i), 100)
		}
		if len(q.buckets) > maxBuckets+1 || wait != 2*time.Second {
			t.Errorf("%d buckets, and the last client waits %v", len(q.buckets), wait)
		}
	})
}

func TestAnAddressHasItsQuotaHoweverItIsSpelled(t *testing.T) {
	for stored, peer := range map[string]string{"0:0:0:0:0:0:0:1": "::1", "::ffff:192.0.2.1": "192.0.2.1", "FE80::1": "fe80::1%eth0"} {
		q := newQuotas(config.Security{QuotaWindow: time.Second}, imageOf(&metadata.QuotaRecord{
			Entity: metadata.QuotaEntity{IP: metadata.QuotaName{Set: true, Name: stored}}, Limits: map[string]float64{string(Connections): 5},
		}))
		if burst, _ := q.Burst(Connections, new(NewIdentity(Anonymous, peer)), ""); burst != 5 {
			t.Errorf("the quota of %s lets %s open %v connections", stored, peer, burst)
		}
	}
}
