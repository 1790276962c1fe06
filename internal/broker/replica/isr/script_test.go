package isr

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kerr"
)

type broker struct {
	epoch  int64
	fenced bool
}

// brokers holds those that differ from the usual: active, at epoch 1.
type brokers map[int32]broker

func (bs brokers) Active(id int32) (int64, bool) {
	if b, ok := bs[id]; ok {
		return b.epoch, !b.fenced
	}
	return 1, true
}

var limits = Limits{Lag: 30 * time.Second, Stall: 3 * time.Second, Isolation: 6 * time.Second}

// script is broker 1 leading a partition.
type script struct {
	*Leader
	env     Env
	brokers brokers
	oldest  Write
	out     strings.Builder
}

// TestScripts runs testdata. Use -rewrite to refresh the expected output.
//
//	elect replicas=(..) isr=(..) [min=N] [end=N] [hw=N] [recovering]
//	append end=N [unflushed] [waiting]   the leader writes; a producer may wait
//	flush                                its own copy reaches the disk
//	ack id=N end=N [epoch=N]             a follower reports
//	check                                the leader starts a leadership check
//	ack-check id=N check=N               a follower answers
//	disconnect id=N
//	broker id=N [epoch=N] [fenced]       metadata about a broker
//	metadata isr=(..) [stale]            ... and about the partition
//	         [offline=(..)]
//	answer code=N                        the controller answers the pending proposal
//	wait for=DURATION [paused]           time passes, with or without ticks
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			s.run(t, d)
			s.show(s.Step(s.env))
			fmt.Fprintf(&s.out, "high watermark %d", s.HighWatermark())
			if s.LatestCheck() > 0 {
				fmt.Fprintf(&s.out, ", confirmed %d of %d", s.ConfirmedCheck(), s.LatestCheck())
			}
			if !s.Writable() {
				s.out.WriteString(", refuses acks=all")
			}
			if !s.Established() {
				s.out.WriteString(", not established")
			}
			if s.Isolated(s.env) {
				s.out.WriteString(", hands over")
			}
			return s.out.String()
		})
	})
}

func (s *script) run(t *testing.T, d *datadriven.TestData) {
	number := func(key string, fallback int64) int64 {
		d.MaybeScanArgs(t, key, &fallback)
		return fallback
	}
	ids := func(key string) (list []int32) {
		var ints []int
		d.ScanArgs(t, key, &ints)
		for _, id := range ints {
			list = append(list, int32(id))
		}
		return list
	}
	id, end := int32(number("id", 0)), number("end", 0)
	switch d.Cmd {
	case "elect":
		s.brokers, s.oldest = brokers{}, Write{}
		s.env = Env{Now: time.Unix(1e9, 0), Brokers: s.brokers, Limits: limits}
		a := Assignment{Replicas: ids("replicas"), ISR: ids("isr"), MinISR: int(number("min", 2)), PartitionEpoch: 10, Recovering: d.HasArg("recovering")}
		s.Leader = New(1, a, Log{End: end, Stored: end, HighWatermark: number("hw", end)}, s.env.Now)
	case "append":
		s.Appended(end, s.env.Now)
		if !d.HasArg("unflushed") {
			s.Stored(end)
		}
		if d.HasArg("waiting") {
			s.oldest = Write{End: end, Since: s.env.Now}
		}
	case "flush":
		s.Stored(s.End())
	case "ack":
		if !s.Acked(id, number("epoch", 1), Position{End: end}, s.env) {
			s.out.WriteString("ignored\n")
		}
	case "check":
		s.StartCheck(s.env.Now)
	case "ack-check":
		s.Acked(id, 1, Position{End: s.End()}, s.env)
		s.AckedCheck(id, number("check", 0), s.env.Now)
	case "disconnect":
		s.Disconnected(id)
	case "broker":
		s.brokers[id] = broker{epoch: number("epoch", 1), fenced: d.HasArg("fenced")}
	case "metadata":
		a := s.Assignment()
		a.ISR, a.Recovering, a.PartitionEpoch = ids("isr"), false, a.PartitionEpoch+1
		if a.Offline = nil; d.HasArg("offline") {
			a.Offline = ids("offline")
		}
		if d.HasArg("stale") {
			a.PartitionEpoch -= 2
		}
		s.Update(a, s.env.Now)
	case "answer":
		code := int16(number("code", 0))
		if named := kerr.TypedErrorForCode(code); named != nil {
			fmt.Fprintln(&s.out, named.Message)
		}
		s.show(s.Answered(s.Pending(), code))
	case "wait":
		var text string
		d.ScanArgs(t, "for", &text)
		pause, err := time.ParseDuration(text)
		if err != nil {
			t.Fatal(err)
		}
		s.wait(pause, d.HasArg("paused"))
	default:
		t.Fatalf("unknown command %q", d.Cmd)
	}
}

// wait ticks as the caller of this package does: only while the leader is not idle.
func (s *script) wait(pause time.Duration, paused bool) {
	until := s.env.Now.Add(pause)
	if paused {
		s.env.Now = until
		s.DiscountPause(pause)
		s.show(s.Tick(s.env, Write{}))
	}
	for s.env.Now.Before(until) {
		s.env.Now = s.env.Now.Add(100 * time.Millisecond)
		if !s.Idle() {
			s.show(s.Tick(s.env, s.oldest))
		}
	}
}

func (s *script) show(p *Proposal) {
	if p == nil {
		return
	}
	s.out.WriteString("proposes")
	for _, m := range p.ISR {
		fmt.Fprintf(&s.out, " %d", m.ID)
		if m.BrokerEpoch >= 0 {
			fmt.Fprintf(&s.out, "@%d", m.BrokerEpoch)
		}
	}
	for _, c := range p.Changes {
		fmt.Fprintf(&s.out, "; broker %d: %s", c.ID, c.Reason)
	}
	s.out.WriteString("\n")
}
