package controller

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (e ReplicaTrouble) decide(d *decision) (any, error) {
	if _, err := d.registered(e.Broker, e.Epoch); err != nil {
		return nil, err
	}
	phrase, known := map[Trouble]string{
		HandOver: "that it cannot lead", Damaged: "a damaged log", Offline: "that its replica is offline", Online: "that its replica is online again",
	}[e.Trouble]
	if !known {
		return nil, errcode.New(kerr.InvalidRequest, "Unknown kind of replica trouble %q.", e.Trouble)
	}
	why := fmt.Sprintf("broker %d reported %s (%s)", e.Broker, phrase, e.Reason)
	for _, replica := range e.Replicas {
		c := d.changePartition(replica.PartitionID, why)
		if c == nil || !slices.Contains(c.Replicas, e.Broker) {
			continue
		}
		switch e.Trouble {
		case HandOver:
			if c.Leader == e.Broker && c.LeaderEpoch == replica.LeaderEpoch && len(c.ISR) > 1 {
				c.moveToELR(e.Broker)
			}
		case Damaged:
			c.removeDamaged(e.Broker)
		case Offline:
			// A log that was never opened has lost nothing.
			c.reviewMissing()
			if _, missing := c.MissingLog(e.Broker); !missing {
				c.moveToLastKnownELR(e.Broker)
			}
			c.Offline = with(c.Offline, e.Broker)
		case Online:
			c.Offline = without(c.Offline, e.Broker)
		}
		d.reconcile(c)
	}
	return nil, nil
}

// removeDamaged takes a damaged replica out of the ISR and the ELR, so that it can fetch its
// log anew, but only if a complete replica can lead. Otherwise it may hold the only
// copy of the records after the damage.
func (c *partitionChange) removeDamaged(id int32) {
	others := without(slices.Concat(c.ISR, electableELR(&c.Partition)), id)
	if slices.Contains(c.trusted(), id) && !slices.ContainsFunc(others, c.usable) {
		return
	}
	c.disqualify(id)
	c.raiseLeaderEpoch = true
}
