package security

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// setQuota limits the entity of that type and name, or the default if it has none.
func (c client) setQuota(kind, name, key string, value float64) {
	c.t.Helper()
	entity := kmsg.AlterClientQuotasRequestEntryEntity{Type: kind}
	if name != "" {
		entity.Name = &name
	}
	c.expect(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{entity},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value == 0}},
	}}}, nil)
}

// throttle sends a request, and returns how long its reply says to wait.
func (c client) throttle(req kmsg.Request) time.Duration {
	c.t.Helper()
	millis, _ := c.expect(req, nil).(kmsg.ThrottleResponse).Throttle()
	return time.Duration(millis) * time.Millisecond
}

func startOpen(t *testing.T) (*cluster, client) {
	c := start(t, "x", withACLs(), props{"allow.everyone.if.no.acl.found": "true"})
	admin := c.as("node")
	admin.create(theTopic)
	return c, admin
}

func TestAProducerThatIgnoresThrottlingIsHeldToItsRate(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, admin := startOpen(t)
		admin.setQuota("user", "ann", "producer_byte_rate", 10_000)
		ann, began := c.as("ann"), time.Now()
		var last time.Duration
		for range 31 {
			last = ann.throttle(write(theTopic, 9_900))
		}
		// The first ten seconds' worth is a burst.
		if took := time.Since(began); took.Round(time.Second) != 20*time.Second || last.Round(100*time.Millisecond) != time.Second {
			t.Errorf("31 seconds' worth took %v, and the last throttle time was %v", took, last)
		}
		if c.as("ann").throttle(write(theTopic, 1)) == 0 || c.as("bob").throttle(write(theTopic, 500_000)) != 0 {
			t.Error("the quota must follow its user to a new connection, and spare others")
		}
		admin.setQuota("user", "ann", "producer_byte_rate", 0)
		if wait := c.as("ann").throttle(write(theTopic, 500_000)); wait != 0 {
			t.Errorf("a removed quota throttles for %v", wait)
		}
	})
}

func TestEachClientIDHasItsOwnDefaultFetchRate(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, admin := startOpen(t)
		for range 5 {
			admin.expect(write(theTopic, 90_000), nil)
		}
		admin.setQuota("client-id", "", "consumer_byte_rate", 10_000)
		first := c.as("ann", props{"client.id": "first"})
		within, beyond, other := first.throttle(read(theTopic)), first.throttle(read(theTopic)), c.as("ann", props{"client.id": "second"}).throttle(read(theTopic))
		if within != 0 || beyond < 8*time.Second || beyond > 11*time.Second || other != 0 {
			t.Errorf("the throttle times are %v, then %v, and %v for another client id", within, beyond, other)
		}
	})
}

func TestCreatingPartitionsHasAQuota(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, admin := startOpen(t)
		admin.setQuota("user", "", "controller_mutation_rate", 1)
		if wait := c.as("ann").throttle(createRequest("wide", 15)); wait != 5*time.Second {
			t.Errorf("the throttle time is %v", wait)
		}
	})
}

func TestConnectingHasAQuota(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, admin := startOpen(t)
		admin.setQuota("ip", "192.0.2.9", "connection_creation_rate", 2)
		began := time.Now()
		for range 30 {
			testkit.Check(c.t, c.tryConnect(anonymousAt, props{"host": "192.0.2.9"}))
			testkit.Check(c.t, c.tryConnect(anonymousAt))
		}
		if took := time.Since(began); took != 5*time.Second {
			t.Errorf("a burst of 20 and 10 more connections took %v", took)
		}
	})
}

// This runs on the real clock, as work takes no time on the simulated one.
func TestRequestTimeHasAQuota(t *testing.T) {
	t.Parallel()
	c, admin := startOpen(t)
	admin.setQuota("user", "ann", "request_percentage", 1e-6)
	ann, req := c.as("ann"), &kmsg.MetadataRequest{Version: 12}
	c.await("a throttle time", func() bool { return ann.throttle(req) > 0 })
	if wait := c.as("bob").throttle(req); wait != 0 {
		t.Errorf("another user waits %v", wait)
	}
}

func TestQuotasAreDescribed(t *testing.T) {
	simulate(t, func(t *testing.T) {
		_, admin := startOpen(t)
		admin.setQuota("user", "ann", "producer_byte_rate", 1)
		admin.setQuota("user", "", "producer_byte_rate", 20)
		admin.setQuota("client-id", "app", "producer_byte_rate", 300)
		for want, filter := range map[float64][]kmsg.DescribeClientQuotasRequestComponent{
			1:   {{EntityType: "user", Match: new("ann")}},
			20:  {{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault}},
			21:  {{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny}},
			321: nil,
		} {
			var sum float64
			for _, entry := range admin.expect(&kmsg.DescribeClientQuotasRequest{Components: filter}, nil).(*kmsg.DescribeClientQuotasResponse).Entries {
				sum += entry.Values[0].Value
			}
			if sum != want {
				t.Errorf("%+v finds quotas that add up to %v", filter, sum)
			}
		}
	})
}
