package controller

import (
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Intact says that a log directory still holds every record that the broker
// acknowledged from it, to a leader or to a producer.
type Intact struct {
	// BrokerEpoch is that of the last process to use the directory.
	BrokerEpoch int64 `json:"brokerEpoch"`
	// Except lists the topics whose logs may have lost records.
	Except [][16]byte `json:"except,omitempty"`
}

// restart compares a broker's new registration with its last.
type restart struct {
	Register
	old *metadata.Broker
	// had and has are the ids of its log directories, then and now.
	had, has []string
}

func newRestart(e Register, old *metadata.Broker) restart {
	return restart{e, old, slices.Sorted(maps.Values(old.Directories)), slices.Sorted(maps.Values(e.Directories))}
}

// absentPaths returns where the directories were that the broker no longer has.
func (r restart) absentPaths() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.old.Directories)), func(path string) bool {
		return slices.Contains(r.has, r.old.Directories[path])
	})
}

// kept reports whether a directory has all that a topic's logs in it had at the
// end of a broker epoch.
func (r restart) kept(directory string, epoch int64, topic [16]byte) bool {
	intact, ok := r.Intact[directory]
	return r.CleanEpoch == epoch || ok && intact.BrokerEpoch == epoch && !slices.Contains(intact.Except, topic)
}

// mayHaveLostRecords reports whether any of its logs is in doubt.
func (r restart) mayHaveLostRecords() bool {
	return r.CleanEpoch != r.old.Epoch && (len(r.had) == 0 || slices.ContainsFunc(r.had, func(directory string) bool {
		intact, ok := r.Intact[directory]
		return !ok || intact.BrokerEpoch != r.old.Epoch || len(intact.Except) > 0
	}))
}

// judge decides how far the broker's replica of a partition is still trusted.
// It gives the same outcome if the registration is cut short and repeated.
func (r restart) judge(c *change) {
	c.Offline = without(c.Offline, r.ID)
	if c.reviewMissing(); !slices.Contains(c.trusted(), r.ID) {
		return
	}
	held, missing := c.MissingLog(r.ID)
	if !missing {
		held = metadata.MissingLog{Broker: r.ID, BrokerEpoch: r.old.Epoch, Directories: r.had}
	}
	absent, intact := false, len(held.Directories) > 0 || r.CleanEpoch == r.old.Epoch
	for _, directory := range held.Directories {
		switch {
		case !slices.Contains(r.has, directory):
			absent = true
		case slices.Contains(r.had, directory):
			intact = intact && r.kept(directory, r.old.Epoch, c.topic.ID)
		default: // It has returned.
			intact = intact && r.kept(directory, held.BrokerEpoch, c.topic.ID)
		}
	}
	if !intact {
		c.doubt(r.ID)
	}
	switch {
	case !absent || missing:
	case c.image.Level() < metadata.Level2:
		c.forget(r.ID)
	default:
		c.awaitLog(held)
	}
}

// awaitLog keeps a replica's standing for the day that its directory returns.
func (c *change) awaitLog(log metadata.MissingLog) {
	c.Missing = append(slices.Clip(c.Missing), log)
}

// reviewMissing stops waiting for the logs that are back, or no longer count. It goes
// by committed registrations, so that one that is cut short brings no log back.
func (c *change) reviewMissing() {
	c.dropMissing(func(log metadata.MissingLog) bool {
		b := c.image.Broker(log.Broker)
		return !slices.Contains(c.trusted(), log.Broker) || b != nil && b.Epoch > log.BrokerEpoch && hasAll(b, log.Directories)
	})
}

func hasAll(b *metadata.Broker, directories []string) bool {
	has := slices.Collect(maps.Values(b.Directories))
	return !slices.ContainsFunc(directories, func(id string) bool { return !slices.Contains(has, id) })
}

// findLog stops waiting for a log that turns out to be in a directory that the broker
// still has. It cannot be a later, shorter copy: without a leader, nothing is written.
func (c *change) findLog(broker int32, directory string) {
	c.dropMissing(func(log metadata.MissingLog) bool {
		return log.Broker == broker && slices.Contains(log.Directories, directory)
	})
}

// giveUpMissing is for a partition that has a leader, from which the replicas
// whose logs are missing will copy anew.
func (c *change) giveUpMissing() {
	c.forget(without(missingBrokers(&c.Partition), c.Leader)...)
	c.Missing = nil
}

func (c *change) dropMissing(match func(metadata.MissingLog) bool) {
	var rest []metadata.MissingLog
	for _, log := range c.Missing {
		if !match(log) {
			rest = append(rest, log)
		}
	}
	c.Missing = rest
}

func missingBrokers(p *metadata.Partition) (ids []int32) {
	for _, log := range p.Missing {
		ids = append(ids, log.Broker)
	}
	return ids
}
