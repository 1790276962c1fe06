package controller

import (
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// awaitLog keeps a replica in the ELR or last known ELR until its log directory is
// mounted again.
func (c *partitionChange) awaitLog(log metadata.MissingLog) {
	c.Missing = append(slices.Clip(c.Missing), log)
}

// reviewMissing stops waiting for the logs that are back, or whose replicas are no
// longer trusted.
func (c *partitionChange) reviewMissing() {
	c.dropMissing(func(log metadata.MissingLog) bool {
		if !slices.Contains(c.ELR, log.Broker) && !slices.Contains(c.LastKnownELR, log.Broker) {
			return true
		}
		present := presentDirectories(c.image, log)
		if present > 0 && present < len(log.Directories) && !leaderless(&c.Partition) {
			// The broker may start a new copy in a directory that it still has, which findLog
			// would take for the missing log.
			c.disqualify(log.Broker)
			return true
		}
		return present == len(log.Directories)
	})
}

// presentDirectories counts the log's directories that its broker has. Only a committed
// registration counts, so that one that is cut short brings no log back.
func presentDirectories(image *metadata.Image, log metadata.MissingLog) int {
	b := image.Broker(log.Broker)
	if b == nil || b.Epoch <= log.BrokerEpoch {
		return 0
	}
	return len(within(log.Directories, slices.Collect(maps.Values(b.Directories))))
}

// findLog stops waiting for a log that turns out to be in a directory that the broker still has.
func (c *partitionChange) findLog(broker int32, directory string) {
	c.dropMissing(func(log metadata.MissingLog) bool {
		return log.Broker == broker && slices.Contains(log.Directories, directory)
	})
}

func (c *partitionChange) dropMissing(match func(metadata.MissingLog) bool) {
	c.Missing = only(c.Missing, func(log metadata.MissingLog) bool { return !match(log) })
}

func missingBrokers(p *metadata.Partition) (ids []int32) {
	for _, log := range p.Missing {
		ids = append(ids, log.Broker)
	}
	return ids
}
