package quorum_test

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// timeToFence returns how long the others take to learn that a silent node is fenced.
// Its lease must be over by then.
func (c *cluster) timeToFence(victim int32, silence func(host string)) time.Duration {
	c.t.Helper()
	start, n := time.Now(), c.nodes[victim]
	if !n.client.Leased(start) {
		c.t.Fatalf("broker %d has no lease to lose", victim)
	}
	silence(n.host)
	for !c.seenBy(c.others(victim), fenced(victim))() {
		for _, id := range c.others(victim) {
			if fenced(victim)(c.nodes[id].image.Load()) && n.client.Leased(time.Now()) {
				c.t.Fatalf("broker %d is fenced and has a lease", victim)
			}
		}
		if time.Sleep(10 * time.Millisecond); time.Since(start) > 20*time.Second {
			c.t.Fatalf("broker %d is not fenced", victim)
		}
	}
	if n.client.Leased(time.Now()) {
		c.t.Fatalf("broker %d is fenced and has a lease", victim)
	}
	return time.Since(start)
}

// eachRole runs f for the active controller and for another of three nodes.
func eachRole(t *testing.T, prepare func(*cluster), f func(c *cluster, victim int32)) {
	for _, leads := range []bool{true, false} {
		simulate(t, 3, func(c *cluster) {
			prepare(c)
			c.startReady(c.up(false)...)
			c.create(1, "t", 3, 3)
			time.Sleep(2 * time.Second)
			victim := c.leader()
			if !leads {
				victim = c.others(victim)[0]
			}
			f(c, victim)
		})
	}
}

func TestASilentNodeIsFencedInASecond(t *testing.T) {
	for phase := range 4 { // Of the heartbeats.
		eachRole(t, func(*cluster) {}, func(c *cluster, victim int32) {
			time.Sleep(time.Duration(phase) * 62 * time.Millisecond)
			silence := []func(string){c.net.Pause, c.net.Isolate}[phase%2]
			if took := c.timeToFence(victim, silence); took < 750*time.Millisecond || took > 1100*time.Millisecond {
				c.t.Errorf("node %d was fenced after %v", victim, took)
			}
		})
	}
}

func TestAStatedTimeoutOrLevelOneRulesOutFastFailover(t *testing.T) {
	stating := func(key, value string) func(*cluster) {
		return func(c *cluster) { c.settings[key] = value }
	}
	for name, prepare := range map[string]func(*cluster){
		"session":   stating("broker.session.timeout.ms", "3000"),
		"heartbeat": stating("broker.heartbeat.interval.ms", "500"),
		"level 1":   (*cluster).seedLevelOne,
	} {
		t.Run(name, func(t *testing.T) {
			eachRole(t, prepare, func(c *cluster, victim int32) {
				if took := c.timeToFence(victim, c.net.Isolate); took < 2500*time.Millisecond {
					c.t.Errorf("node %d was fenced after %v", victim, took)
				}
			})
		})
	}
}

// The others have the defaults, and must wait for its longer lease.
func TestANodeThatAloneStatesATimeoutIsNotFencedEarly(t *testing.T) {
	for victim := int32(1); victim <= 3; victim++ {
		simulate(t, 3, func(c *cluster) {
			c.nodes[victim].settings["broker.session.timeout.ms"] = "3000"
			c.startReady(c.up(false)...)
			time.Sleep(2 * time.Second)
			if took := c.timeToFence(victim, c.net.Isolate); took < 2500*time.Millisecond {
				c.t.Errorf("node %d was fenced after %v", victim, took)
			}
		})
	}
}

func TestALargeClusterWaitsForTheSession(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.create(1, "t", 10_001, 1)
		time.Sleep(time.Second)
		if took := c.timeToFence(c.leader(), c.net.Pause); took < 2500*time.Millisecond {
			c.t.Errorf("fenced after %v", took)
		}
	})
}

// The successor has not heard the controller for long, but its voter has, until their
// connections break. The lease runs from then.
func TestASuccessorCountsOnlyTheSilenceThatItsVotersSawToo(t *testing.T) {
	for deaf := range 2 {
		running(t, 3, func(c *cluster) {
			time.Sleep(2 * time.Second)
			first := c.leader()
			host, others := c.nodes[first].host, c.others(first)
			c.net.Block(host, c.nodes[others[deaf]].host)
			time.Sleep(1260 * time.Millisecond)
			c.timeToFence(first, func(string) {
				c.net.Isolate(host)
				c.net.Cut(host, c.nodes[others[1-deaf]].host)
			})
		})
	}
}

func TestANodeThatWasLateGetsTheWholeTimeoutForAMinute(t *testing.T) {
	for _, since := range []time.Duration{0, time.Minute} {
		eachRole(t, func(*cluster) {}, func(c *cluster, victim int32) {
			leader := c.leader()
			before, pause := c.nodes[leader].image.Load().Position, 740*time.Millisecond
			if victim == leader {
				pause = 490 * time.Millisecond
			}
			for range 7 { // At every phase of the heartbeats.
				c.net.Pause(c.nodes[victim].host)
				time.Sleep(pause)
				c.net.Heal()
				time.Sleep(1050 * time.Millisecond)
			}
			if now := c.nodes[leader].image.Load().Position; now != before {
				c.t.Fatalf("pauses of %v took the metadata from %v to %v", pause, before, now)
			}
			time.Sleep(since)
			if took := c.timeToFence(victim, c.net.Pause); (took > 2*time.Second) != (since == 0) {
				c.t.Errorf("%v after it was late, node %d was fenced in %v", since, victim, took)
			}
		})
	}
}

func TestBrokersThatGoSilentTogetherOrAnswerAProbeGetTheWholeSession(t *testing.T) {
	for name, silence := range map[string]func(*cluster){
		"together": func(c *cluster) { c.net.Pause("n2"); c.net.Pause("n3") },
		"probe":    func(c *cluster) { c.nodes[2].client.Close() }, // Its listener stays.
	} {
		t.Run(name, func(t *testing.T) {
			running(t, 1, func(c *cluster) {
				c.define(2, "broker")
				c.define(3, "broker")
				c.startReady(2, 3)
				time.Sleep(2100 * time.Millisecond)
				silence(c)
				time.Sleep(2500 * time.Millisecond)
				c.eventually(0, "still unfenced", c.seenBy([]int32{1}, func(image *metadata.Image) bool { return active(2)(image) && active(3)(image) }))
				c.eventually(time.Second, "fenced", c.seenBy([]int32{1}, fenced(2)))
			})
		})
	}
}
