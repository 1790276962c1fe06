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

// reviewReplica demotes the broker's replica of a partition if it may have lost records, or
// its log directory. It gives the same outcome if the registration is cut short and
// repeated.
func (r restart) reviewReplica(c *partitionChange) {
	c.Offline = without(c.Offline, r.ID)
	if c.reviewMissing(); !slices.Contains(c.trusted(), r.ID) {
		return
	}
	held, missing := c.MissingLog(r.ID)
	if !missing {
		held = metadata.MissingLog{Broker: r.ID, BrokerEpoch: r.old.Epoch, Directories: r.had}
	}
	if !r.intact(held, c.topic.ID) {
		c.moveToLastKnownELR(r.ID)
	}
	switch present := len(within(held.Directories, r.has)); {
	case present == len(held.Directories):
	case c.image.Level() < metadata.Level2 || present > 0 && !leaderless(c.old):
		c.disqualify(r.ID)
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
