package registry

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

var seeds = flag.Uint64("seeds", 3, "how many series of faults to try")

// ledger holds what the registry has acknowledged.
type ledger struct {
	t        testing.TB
	mu       sync.Mutex
	schemaOf map[int]string
	idOf     map[string]int
	versions map[string]entry // by path
}

func (l *ledger) note(schema string, e entry, kept bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, ok := l.schemaOf[e.ID]; ok && other != schema {
		l.t.Errorf("id %d was given to %s and to %s", e.ID, other, schema)
	}
	if l.schemaOf[e.ID] = schema; !kept {
		return
	}
	if other, ok := l.idOf[schema]; ok && other != e.ID {
		l.t.Errorf("%s was given the ids %d and %d", schema, other, e.ID)
	}
	if other, ok := l.versions[e.path()]; ok && other != e {
		l.t.Errorf("one version was both %+v and %+v", other, e)
	}
	l.idOf[schema], l.versions[e.path()] = e.ID, e
}

func (e entry) path() string { return fmt.Sprintf("/subjects/%s/versions/%d", e.Subject, e.Version) }

// compactEagerly has the topic lose old records and tombstones within seconds.
func (c *cluster) compactEagerly() {
	testkit.CreateTopic(c.t, c.admin(), schemasTopic, 1, 3,
		"cleanup.policy=compact", "segment.ms=500", "max.compaction.lag.ms=500", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0.01")
}

func eagerCleaner() props { return props{"log.cleaner.backoff.ms": "500"} }

func TestConcurrentRegistrationsUnderFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			simulate(t, eagerCleaner(), func(c *cluster) { registerUnderFaults(c, seed) })
		})
	}
}

func registerUnderFaults(c *cluster, seed uint64) {
	c.compactEagerly()
	book := &ledger{t: c.t, schemaOf: map[int]string{}, idOf: map[string]int{}, versions: map[string]entry{}}
	nodes, began := []user{c.at(1), c.at(2), c.at(3)}, time.Now()
	var stop atomic.Bool
	var clients sync.WaitGroup
	for client := range 6 {
		random := rand.New(rand.NewPCG(seed, uint64(client)))
		clients.Go(func() {
			for turn := 0; !stop.Load(); turn++ {
				// All clients want the same few schemas at the same moment.
				time.Sleep(400*time.Millisecond - time.Since(began)%(400*time.Millisecond))
				n := int(time.Since(began)/(400*time.Millisecond))*2 + random.IntN(2)
				subject, kept := fmt.Sprint("s", random.IntN(3)), random.IntN(4) > 0
				if !kept {
					subject, n = fmt.Sprintf("gone-%d-%d", client, turn), 1e6*(client+1)+turn
				}
				status, reply, _ := nodes[client%3].try("POST /subjects/"+subject+"/versions", body(numbered(n)))
				if status != 200 {
					continue
				}
				e := decode[entry](c.t, reply)
				book.note(numbered(n), e, kept)
				other := nodes[random.IntN(3)]
				if status, reply, _ := other.try("GET " + e.path()); status == 404 || status == 200 && decode[entry](c.t, reply) != e {
					c.t.Errorf("%+v was acknowledged, and then a node said %s", e, reply)
				}
				if !kept {
					_, _, _ = other.try("DELETE /subjects/" + subject)
					_, _, _ = other.try("DELETE /subjects/" + subject + "?permanent=true")
				}
			}
		})
	}
	random := rand.New(rand.NewPCG(seed, 99))
	for i := range 6 {
		time.Sleep(2*time.Second + time.Duration(random.IntN(4))*time.Millisecond)
		c.injectFault(random, (int(seed)+i)%5)
	}
	stop.Store(true)
	clients.Wait()

	c.restart(c.Nodes...)
	for path, e := range book.versions {
		if got := decode[entry](c.t, nodes[e.ID%3].expect(200, "", "GET "+path)); got != e {
			c.t.Errorf("%+v became %+v", e, got)
		}
	}
	book.note(`"int"`, nodes[0].register("last", `"int"`), true)
	if len(book.idOf) < 30 {
		c.t.Errorf("only %d schemas were registered", len(book.idOf))
	}
}

// injectFault makes one kind of trouble for the topic's leader, and ends it.
func (c *cluster) injectFault(random *rand.Rand, kind int) {
	for _, from := range c.Nodes {
		for _, to := range c.Nodes {
			if from != to {
				c.Net.SetDelay(fmt.Sprint("node", from.ID), fmt.Sprint("node", to.ID), time.Duration(random.IntN(40))*time.Millisecond)
			}
		}
	}
	time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
	leader := c.leader()
	host, other := fmt.Sprint("node", leader.ID), fmt.Sprint("node", leader.ID%3+1)
	switch kind {
	case 0:
		leader.Kill()
	case 1:
		c.Net.Isolate(host)
	case 2:
		c.Net.Block(host, other)
	case 3:
		c.Net.Cut(host, other)
	default:
		for _, n := range c.Nodes {
			n.Kill()
		}
	}
	time.Sleep(time.Duration(random.IntN(12_000)) * time.Millisecond)
	c.Net.Heal()
	testkit.Check(c.t, c.Start(testkit.Context(c.t)))
	testkit.Check(c.t, c.AwaitInSync(testkit.Context(c.t)))
}

func (c *cluster) restart(nodes ...*testkit.Node) {
	for _, n := range nodes {
		n.Kill()
	}
	testkit.Check(c.t, c.Start(testkit.Context(c.t)))
	testkit.Check(c.t, c.AwaitInSync(testkit.Context(c.t)))
}

func TestADeletionOutlastsCompaction(t *testing.T) {
	simulate(t, eagerCleaner(), func(c *cluster) {
		c.compactEagerly()
		c.at(1).register("kept", numbered(1))
		writer, idle := c.at(c.leader().ID), c.at(c.leader().ID%3+1)
		gone := writer.register("gone", numbered(2))
		idle.expect(200, "gone", "GET /subjects")
		writer.expect(200, "", "DELETE /subjects/gone")
		writer.expect(200, "", "DELETE /subjects/gone?permanent=true")
		testkit.Eventually(c.t, func() error {
			writer.expect(200, "", "PUT /config", `{"compatibility":"FULL"}`) // The last segment is never compacted.
			time.Sleep(time.Second)
			for _, r := range c.records() {
				if string(r.Key) == `{"keytype":"SCHEMA","subject":"gone","version":1,"magic":1}` {
					return fmt.Errorf("offset %d has not been compacted", r.Offset)
				}
			}
			return nil
		})
		idle.expect(200, `["kept"]`, "GET /subjects?deleted=true") // It never saw the tombstone.
		c.restart(c.Nodes...)
		if e := c.at(1).register("new", numbered(3)); e.ID != gone.ID+1 {
			t.Errorf("got id %d after %d was deleted", e.ID, gone.ID)
		}
	})
}

func (c *cluster) records() (all []*kgo.Record) {
	ctx, client := testkit.Context(c.t), c.kafka(testkit.FromStart(schemasTopic, 0))
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, schemasTopic)
	testkit.Check(c.t, err)
	for len(all) == 0 || all[len(all)-1].Offset+1 < ends[schemasTopic][0].Offset {
		fetches := client.PollFetches(ctx)
		testkit.Check(c.t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

func TestAnIsolatedNodeServesOnlyIDs(t *testing.T) {
	simulate(t, nil, func(c *cluster) {
		c.at(1).register("s", numbered(1))
		old := c.leader().ID
		c.at(old).expect(200, "[1]", "GET /subjects/s/versions")
		c.Net.Isolate(fmt.Sprint("node", old))
		testkit.Eventually(c.t, func() error {
			if status, reply, err := c.at(old%3+1).try("POST /subjects/s/versions", body(numbered(2))); status != 200 {
				return fmt.Errorf("%s: %w", reply, err)
			}
			return nil
		})
		c.at(old).expect(200, "f1", "GET /schemas/ids/1")
		c.at(old).expect(500, "50004", "GET /schemas/ids/2")
		c.at(old).expect(500, "50004", "GET /subjects/s/versions")
		c.at(old).expect(500, "50004", "POST /subjects/s/versions", body(numbered(3)))
		c.Net.Heal()
		c.at(old).expect(200, "[1,2]", "GET /subjects/s/versions")
	})
}

func TestANodeThatHasNotHeardOfTheTopicDoesNotSayItIsEmpty(t *testing.T) {
	simulate(t, nil, func(c *cluster) {
		controller, err := testkit.ActiveController(testkit.Context(c.t), c.kafka())
		testkit.Check(c.t, err)
		behind := controller%3 + 1
		c.Net.Isolate(fmt.Sprint("node", behind))
		testkit.Eventually(c.t, func() error {
			if status, reply, err := c.at(controller).try("POST /subjects/s/versions", body(numbered(1))); status != 200 {
				return fmt.Errorf("%s: %w", reply, err)
			}
			return nil
		})
		c.at(behind).expect(500, "50004", "GET /subjects")
	})
}

func TestTheTopicMustKeepItsRecords(t *testing.T) {
	simulate(t, nil, func(c *cluster) {
		admin := c.admin()
		testkit.CreateTopic(c.t, admin, schemasTopic, 1, 3)
		c.at(1).expect(500, "Set its cleanup.policy to compact", "POST /subjects/s/versions", body(numbered(1)))
		_, err := admin.DeleteTopic(testkit.Context(c.t), schemasTopic)
		testkit.Check(c.t, err)
		c.at(1).register("s", numbered(1))
	})
}

func TestTheTopicGainsCopiesAsBrokersJoin(t *testing.T) {
	simulateOn(t, "x", nil, func(c *cluster) {
		c.at(1).register("s", numbered(1))
		for range 2 {
			_, err := c.Add(testkit.Context(c.t))
			testkit.Check(c.t, err)
		}
		testkit.Check(c.t, c.Start(testkit.Context(c.t)))
		testkit.Eventually(c.t, func() error {
			if p := c.Node(1).Image().Topic(schemasTopic).Partition(0); len(p.ISR) != 3 {
				return fmt.Errorf("the topic is on %v", p.ISR)
			}
			return nil
		})
		c.at(3).expect(200, "f1", "GET /schemas/ids/1")
	})
}
