package controller

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

func (c *partitionChange) name() string { return fmt.Sprintf("%s-%d", c.topic.Name, c.id.Index) }

func (d *decision) notePartition(c *partitionChange, kind event.Kind, level slog.Level, broker int32, format string, args ...any) {
	attrs := append(make([]slog.Attr, 0, 4), slog.String("topic", c.topic.Name), slog.Int("partition", int(c.id.Index)))
	if broker != metadata.NoBroker {
		attrs = append(attrs, slog.Int("broker", int(broker)))
	}
	d.note(kind, level, fmt.Sprintf(format, args...), attrs...)
}

// explain notes what a reconciled change did, and why.
func (d *decision) explain(c *partitionChange, basis basis, logs map[int32]LogReport) {
	d.explainReassignment(c)
	d.explainShrink(c)
	switch {
	case basis == bestLog || basis == unclean:
		d.explainRecovery(c, basis, logs)
	case basis == noLeader && (!leaderless(c.old) || len(c.ELR) == 0 && len(c.old.ELR) > 0 || len(c.Missing) > len(c.old.Missing)):
		d.explainOffline(c)
	case c.Leader != c.old.Leader:
		standing := "in sync"
		if basis == eligible {
			standing = "an eligible replica"
		}
		d.notePartition(c, event.Election, slog.LevelInfo, c.Leader, "Broker %d leads %s in epoch %d, being %s: %s.",
			c.Leader, c.name(), c.LeaderEpoch, standing, c.why)
	}
}

func (d *decision) explainShrink(c *partitionChange) {
	if c.proposed || len(c.ISR) == 0 {
		return // the leader or explainOffline says it all
	}
	level, consequence := slog.LevelInfo, ""
	if minISR := c.image.MinISR(c.topic, &c.Partition); len(c.ISR) < minISR {
		level, consequence = slog.LevelWarn, fmt.Sprintf(", below the minimum of %d, so nothing is committed", minISR)
	}
	for _, id := range without(within(c.old.ISR, c.Replicas), c.ISR...) {
		d.notePartition(c, event.ISRShrink, level, id, "Broker %d left the ISR of %s: %s. The ISR is now %s%s.",
			id, c.name(), c.why, list(c.ISR), consequence)
	}
}

func (d *decision) explainOffline(c *partitionChange) {
	awaited := fmt.Sprintf("one of the eligible replicas (%s) to return", list(c.ELR))
	if len(c.ELR) == 0 {
		awaited = fmt.Sprintf("replicas %s to report their logs, so that the best can lead", list(c.Replicas))
	}
	if len(c.Missing) > 0 {
		awaited += fmt.Sprintf(". A log directory that may hold it is missing on brokers %s: mount it and restart them. "+
			"If it is gone for good, accept the loss with: tidemark leader-election --election-type unclean --topic %s --partition %d",
			list(missingBrokers(&c.Partition)), c.topic.Name, c.id.Index)
	}
	level := slog.LevelWarn
	if b := c.image.Broker(c.old.Leader); b != nil && b.ShuttingDown {
		level = slog.LevelInfo
	}
	d.notePartition(c, event.Offline, level, c.old.Leader, "Partition %s has no leader: %s. It waits for %s.", c.name(), c.why, awaited)
}

func (d *decision) explainRecovery(c *partitionChange, basis basis, logs map[int32]LogReport) {
	var heard []string
	var committed int64
	for _, id := range slices.Sorted(maps.Keys(logs)) {
		heard = append(heard, fmt.Sprintf("broker %d ends at offset %d in epoch %d", id, logs[id].End, logs[id].LastEpoch))
		committed = max(committed, logs[id].HighWatermark)
	}
	winner, reported := logs[c.Leader]
	evidence, end := "no other replica could be asked", "the end of its log"
	if reported {
		evidence, end = "it has the best log ("+strings.Join(heard, "; ")+")", fmt.Sprintf("offset %d", winner.End)
	}

	if basis == bestLog {
		d.notePartition(c, event.Election, slog.LevelWarn, c.Leader,
			"Broker %d leads %s in epoch %d, after every replica with all committed records crashed: %s. Any record from %s on that no disk kept is lost.",
			c.Leader, c.name(), c.LeaderEpoch, evidence, end)
	} else {
		cause := metadata.UncleanElectionKey + " allows it"
		if c.forceUnclean {
			cause = "an operator asked for it"
		}
		d.notePartition(c, event.UncleanElection, slog.LevelWarn, c.Leader, "Broker %d leads %s in epoch %d by an unclean election, as %s: %s.",
			c.Leader, c.name(), c.LeaderEpoch, cause, evidence)
		others := "replicas " + list(without(slices.Concat(c.old.ISR, c.old.ELR, c.old.LastKnownELR), c.Leader))
		if len(c.old.Missing) > 0 {
			others = "the missing log directories of brokers " + list(missingBrokers(c.old))
		}
		d.notePartition(c, event.PossibleLoss, slog.LevelError, c.Leader,
			"Partition %s may have lost committed records from %s on: %s could have had more than broker %d, and were not waited for.",
			c.name(), end, others, c.Leader)
	}
	if reported && committed > winner.End {
		d.notePartition(c, event.PossibleLoss, slog.LevelError, c.Leader,
			"Partition %s lost offsets %d to %d: they were committed, but the new leader's log ends before them.", c.name(), winner.End, committed-1)
	}
}

func (d *decision) explainReassignment(c *partitionChange) {
	switch {
	case slices.Equal(c.Replicas, c.old.Replicas) && slices.Equal(c.Adding, c.old.Adding) && slices.Equal(c.Removing, c.old.Removing):
	case c.Moving():
		d.notePartition(c, event.Move, slog.LevelInfo, metadata.NoBroker, "Partition %s is moving to brokers %s, adding %s and removing %s: %s.",
			c.name(), list(c.Target()), list(c.Adding), list(c.Removing), c.why)
	default:
		d.notePartition(c, event.Move, slog.LevelInfo, metadata.NoBroker, "Partition %s is now assigned to brokers %s, in place of %s: %s.",
			c.name(), list(c.Replicas), list(c.old.Replicas), c.why)
	}
}

func (d *decision) noteTopic(name, format string, args ...any) {
	d.note(event.Controller, slog.LevelInfo, "Topic "+name+" "+fmt.Sprintf(format, args...), slog.String("topic", name))
}

func (d *decision) noteBroker(level slog.Level, id int32, format string, args ...any) {
	d.note(event.Broker, level, fmt.Sprintf("Broker %d ", id)+fmt.Sprintf(format, args...), slog.Int("broker", int(id)))
}
