package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// checkRules checks what must hold of every partition after every decision.
func checkRules(t testing.TB, before, after *metadata.Image) {
	t.Helper()
	for topic := range after.Topics() {
		for index, p := range topic.Partitions() {
			trusted := slices.Concat(p.ISR, p.ELR, p.LastKnownELR)
			_, overlap := repeated(trusted)
			_, twice := repeated(p.Replicas)
			usable := func(id int32) bool { return after.Broker(id).Active() && !slices.Contains(p.Offline, id) }
			rules := map[string]bool{
				"all lists are parts of the assignment":     !twice && without(slices.Concat(trusted, p.Adding, p.Removing, p.Offline), p.Replicas...) == nil,
				"someone is trusted, in one way only":       len(trusted) > 0 && !overlap,
				"the leader is in the ISR, or it is empty":  slices.Contains(p.ISR, p.Leader) || leaderless(p) && len(p.ISR) == 0,
				"the ISR is usable":                         len(only(p.ISR, usable)) == len(p.ISR),
				"a usable eligible replica leaves no gap":   !leaderless(p) || !slices.ContainsFunc(electableELR(p), usable),
				"only logs that would count are awaited":    without(missingBrokers(p), slices.Concat(p.ELR, p.LastKnownELR)...) == nil,
				"nobody is eligible while commits go ahead": len(p.ISR) < after.MinISR(topic, p) || len(trusted) == len(p.ISR),
			}
			if old := before.TopicByID(topic.ID).Partition(index); old != nil {
				rules["every change raises the partition epoch"] = p.Equal(old) || p.PartitionEpoch > old.PartitionEpoch
				rules["a new leader or a removal raises the leader epoch"] = p.LeaderEpoch > old.LeaderEpoch ||
					p.LeaderEpoch == old.LeaderEpoch && p.Leader == old.Leader && without(old.Replicas, p.Replicas...) == nil
			}
			for rule, hasReplicaOn := range rules {
				if !hasReplicaOn {
					t.Fatalf("%s-%d breaks the rule that %s: %+v", topic.Name, index, rule, *p)
				}
			}
		}
	}
}

type entry struct {
	epoch int32
	value int
}

func common(a, b []entry) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// world models the logs of one partition's replicas, which the controller never
// sees, and checks its decisions against them.
type world struct {
	*cluster
	*rand.Rand
	id        metadata.PartitionID
	logs      map[int32][]entry
	committed []entry
	values    int
	// delayed holds messages that may arrive at any later time, and again.
	delayed    []Event
	recoveries int
	// unmounted holds the volume that a broker last went without.
	unmounted map[int32]volume
	// arriving is the log of the process that is registering.
	arriving []entry
	// accepted is set once the operator has given up the missing logs.
	accepted bool
}

type volume struct {
	directories map[string]string
	epoch       int64
	log         []entry
}

const worldBrokers = 5

// TestNoElectionLosesWhatItNeedNot plays random faults, with unclean elections
// off. Every replica that is called in sync or eligible must have all committed
// records, and recovery must keep all that any replica still has.
func TestNoElectionLosesWhatItNeedNot(t *testing.T) {
	const seeds = 200
	var played, commits, recoveries int
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			played++
			w := world{cluster: newCluster(t, map[string]string{"min.insync.replicas": "2"}), Rand: rand.New(rand.NewPCG(seed, 0)), logs: map[int32][]entry{}, unmounted: map[int32]volume{}}
			w.start(0, 1, 2, 3, 4)
			w.id.TopicID = w.create("t", 1, 3).TopicID
			for range 300 {
				w.step()
			}
			w.heal()
			commits, recoveries = commits+len(w.committed), recoveries+w.recoveries
		})
	}
	// The totals say nothing when -run picks out some of the seeds.
	if played == seeds && (commits < 1000 || recoveries < 100) {
		t.Errorf("only %d commits and %d recoveries were reached", commits, recoveries)
	}
}

func (w *world) step() {
	p, broker := w.image.Partition(w.id), w.Int32N(worldBrokers)
	switch action := w.IntN(30); {
	case action < 8:
		w.write(p)
	case action < 13:
		w.follow(p, broker)
	case action < 14 && len(p.ISR) > 1:
		w.send(Admin{Request: w.proposal(w.id, without(p.ISR, without(p.ISR, p.Leader)[0]))})
	case action < 17:
		w.deliver(Fence{broker, w.epoch(broker), "a test"})
	case action < 18:
		w.deliver(Shutdown{broker, w.epoch(broker)})
	case action < 22:
		w.restart(broker)
	case action < 25:
		w.report(p, broker)
	case action < 26:
		trouble := []Trouble{HandOver, Damaged, Offline, Online, Online}[w.IntN(5)]
		w.deliver(ReplicaTrouble{broker, w.epoch(broker), trouble, "a test", []TroubledReplica{{w.id, p.LeaderEpoch}}})
	case action < 28:
		w.operate()
	case action < 29 && len(w.delayed) > 0:
		w.deliver(w.delayed[w.IntN(len(w.delayed))])
	default:
		w.now = w.now.Add(time.Minute)
		w.deliver(Tick{})
	}
}

// write appends at the leader, copies to some of the ISR, and commits if it may.
func (w *world) write(p *metadata.Partition) {
	if leaderless(p) {
		return
	}
	w.values++
	log := append(slices.Clip(w.logs[p.Leader]), entry{p.LeaderEpoch, w.values})
	reached := len(log)
	for _, id := range p.ISR {
		if id == p.Leader || w.IntN(4) > 0 {
			w.logs[id] = log
		}
		reached = min(reached, common(w.logs[id], log))
	}
	// A replica that is being added holds the high watermark back too.
	for _, e := range w.delayed {
		if admin, ok := e.(Admin); ok {
			proposal := admin.Request.(*kmsg.AlterPartitionRequest).Topics[0].Partitions[0]
			for _, member := range proposal.NewEpochISR {
				if proposal.PartitionEpoch == p.PartitionEpoch {
					reached = min(reached, common(w.logs[member.BrokerID], log))
				}
			}
		}
	}
	if len(p.ISR) >= w.image.MinISR(w.image.Topic("t"), p) && reached > len(w.committed) {
		w.committed = log[:reached]
	}
}

func (w *world) follow(p *metadata.Partition, broker int32) {
	if !leaderless(p) && slices.Contains(p.Replicas, broker) {
		w.logs[broker] = w.logs[p.Leader]
		w.send(Admin{Request: w.proposal(w.id, with(p.ISR, broker))})
	}
}

func (w *world) report(p *metadata.Partition, broker int32) {
	report := LogReport{PartitionID: w.id, PartitionEpoch: p.PartitionEpoch, LastEpoch: -1}
	if log := w.logs[broker]; len(log) > 0 {
		report.LastEpoch, report.End = log[len(log)-1].epoch, int64(len(log))
	}
	w.send(LogReports{broker, w.epoch(broker), []LogReport{report}})
}

// restart brings a fenced broker back: unharmed, without its tail, on an empty
// directory, or on the one that it had before.
func (w *world) restart(broker int32) {
	if b := w.image.Broker(broker); !b.Fenced {
		return
	} else if b.ShuttingDown || w.IntN(4) > 0 {
		e, kept := w.registration(broker), w.logs[broker]
		current := volume{e.Directories, b.Epoch, kept}
		switch action, away := w.IntN(8), w.unmounted[broker]; {
		case action == 0:
			e.CleanEpoch = b.Epoch
		case action == 1:
			e.Intact = map[string]Intact{e.Directories["/data"]: {BrokerEpoch: b.Epoch}}
		case action == 2:
			e.Directories, kept, w.unmounted[broker] = map[string]string{"/data": fmt.Sprint(w.Int())}, nil, current
		case action <= 4 && away.directories != nil:
			e.Directories, e.CleanEpoch, kept, w.unmounted[broker] = away.directories, away.epoch, away.log, current
		default:
			kept = kept[:len(kept)-w.IntN(min(len(kept), 3)+1)]
		}
		w.arriving = kept
		for tries := 0; w.epoch(broker) == b.Epoch; tries++ {
			if tries == 100 {
				w.Fatalf("broker %d cannot register again", broker)
			}
			w.deliver(e)
		}
	}
	w.deliver(Unfence{broker, w.epoch(broker)})
}

func (w *world) operate() {
	var target []int32
	for _, id := range w.Perm(worldBrokers)[:1+w.IntN(4)] {
		target = append(target, int32(id))
	}
	w.deliver(Admin{Request: []kmsg.Request{
		reassignment("t", 0, target),
		reassignment("t", 0, nil),
		setting(metadata.TopicResource("t"), metadata.MinISRKey, []string{"", "1", "2", "3"}[w.IntN(4)]),
		setting(metadata.ClusterResource(), metadata.MinISRKey, fmt.Sprint(1+w.IntN(3))),
		&kmsg.ElectLeadersRequest{},
	}[w.IntN(5)]})
}

func (w *world) send(e Event) {
	if w.delayed = append(w.delayed, e); len(w.delayed) > 8 {
		w.delayed = w.delayed[1:]
	}
	if w.IntN(4) > 0 {
		w.deliver(e)
	}
}

// deliver commits a decision record by record. Now and then the controller
// fails part-way, and another takes over.
func (w *world) deliver(e Event) {
	before := w.image
	records := slices.Concat(w.controller.Handle(w.image, e, w.now).Groups...)
	fails := w.IntN(15) == 0
	if fails {
		records = records[:w.IntN(len(records)+1)]
	}
	for _, r := range records {
		w.commit(r)
	}
	if fails {
		w.controller = New(w.controller.options)
		for _, r := range slices.Concat(w.controller.Handle(w.image, TakeOver{}, w.now).Groups...) {
			w.commit(r)
		}
	}
	checkRules(w, before, w.image)
}

func (w *world) commit(r metadata.Record) {
	old := w.image.Partition(w.id)
	if b, ok := r.(*metadata.BrokerRecord); ok && b.Epoch != w.epoch(b.ID) {
		w.logs[b.ID] = w.arriving
	}
	w.image, _ = w.image.Apply([]metadata.Record{r})
	p := w.image.Partition(w.id)
	if p.LossEpoch != old.LossEpoch {
		w.recoveries++
		kept := common(w.logs[p.Leader], w.committed)
		if len(old.Missing) > 0 && !w.accepted && presentDirectories(w.image, old.Missing[0]) == 0 {
			w.Fatalf("broker %d leads, though a better log may be missing: %+v", p.Leader, *old)
		}
		for _, id := range old.Replicas {
			if common(w.logs[id], w.committed) > kept {
				w.Fatalf("broker %d leads with %d committed records, but %d has more: %+v", p.Leader, kept, id, *old)
			}
		}
		w.committed = w.committed[:kept]
	}
	for _, id := range without(old.Replicas, p.Replicas...) {
		delete(w.logs, id)
	}
	for _, id := range slices.Concat(p.ISR, electableELR(p)) {
		if common(w.logs[id], w.committed) < len(w.committed) {
			w.Fatalf("broker %d is trusted, but misses committed records: %+v became %+v", id, *old, *p)
		}
	}
}

// heal checks that once faults stop, a leader is found and the ISR refills.
func (w *world) heal() {
	for round := 0; ; round++ {
		p := w.image.Partition(w.id)
		if len(p.ISR) == len(p.Replicas) && !p.Moving() {
			return
		} else if round == 100 {
			w.Fatalf("the partition did not heal: %+v", *p)
		}
		for broker := range int32(worldBrokers) {
			if w.image.Broker(broker).ShuttingDown {
				w.deliver(Fence{broker, w.epoch(broker), "it stopped"})
			}
			w.restart(broker)
			w.deliver(ReplicaTrouble{broker, w.epoch(broker), Online, "", []TroubledReplica{{PartitionID: w.id}}})
			w.report(w.image.Partition(w.id), broker)
			w.follow(w.image.Partition(w.id), broker)
		}
		if round >= 10 && len(w.image.Partition(w.id).Missing) > 0 {
			w.accepted = true
			w.deliver(Admin{Request: &kmsg.ElectLeadersRequest{ElectionType: uncleanElection}})
		}
	}
}
