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
	if !r.intact(held, c.topic.ID) {
		c.doubt(r.ID)
	}
	switch present := countShared(held.Directories, r.has); {
	case present == len(held.Directories):
	case c.image.Level() < metadata.Level2 || present > 0 && !leaderless(c.old):
		c.forget(r.ID)
	case !missing:
		c.awaitLog(held)
	}
}

// intact reports whether a log has lost nothing, if it lies in one of the present directories.
func (r restart) intact(log metadata.MissingLog, topic [16]byte) bool {
	if len(log.Directories) == 0 {
		return r.CleanEpoch == r.old.Epoch
	}
	return !slices.ContainsFunc(log.Directories, func(directory string) bool {
		lastUsed := log.BrokerEpoch
		if slices.Contains(r.had, directory) {
			lastUsed = r.old.Epoch
		}
		return slices.Contains(r.has, directory) && !r.kept(directory, lastUsed, topic)
	})
}

// awaitLog keeps a replica's standing for the day that its directory returns.
func (c *change) awaitLog(log metadata.MissingLog) {
	c.Missing = append(slices.Clip(c.Missing), log)
}

// reviewMissing stops waiting for the logs that are back, or no longer count.
func (c *change) reviewMissing() {
	c.dropMissing(func(log metadata.MissingLog) bool {
		if !slices.Contains(c.ELR, log.Broker) && !slices.Contains(c.LastKnownELR, log.Broker) {
			return true
		}
		present := presentOf(c.image, log)
		if present > 0 && present < len(log.Directories) && !leaderless(&c.Partition) {
			// It will copy from the leader, perhaps into one of those, and findLog would be misled.
			c.forget(log.Broker)
			return true
		}
		return present == len(log.Directories)
	})
}

// presentOf counts the log's directories that its broker has. Only a committed
// registration counts, so that one that is cut short brings no log back.
func presentOf(image *metadata.Image, log metadata.MissingLog) int {
	b := image.Broker(log.Broker)
	if b == nil || b.Epoch <= log.BrokerEpoch {
		return 0
	}
	return countShared(log.Directories, slices.Collect(maps.Values(b.Directories)))
}

func countShared(directories, others []string) (count int) {
	for _, id := range directories {
		if slices.Contains(others, id) {
			count++
		}
	}
	return count
}

// findLog stops waiting for a log that turns out to be in a directory that the broker still has.
func (c *change) findLog(broker int32, directory string) {
	c.dropMissing(func(log metadata.MissingLog) bool {
		return log.Broker == broker && slices.Contains(log.Directories, directory)
	})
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
