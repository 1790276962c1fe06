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
	if !slices.Contains([]Trouble{HandOver, Damaged, Offline, Online}, e.Trouble) {
		return nil, errcode.New(kerr.InvalidRequest, "Unknown kind of replica trouble %q.", e.Trouble)
	}
	why := fmt.Sprintf("broker %d reported %s (%s)", e.Broker, e.Trouble.phrase(), e.Reason)
	for _, replica := range e.Replicas {
		c := d.changeOf(replica.PartitionID, why)
		if c == nil || !slices.Contains(c.Replicas, e.Broker) {
			continue
		}
		switch e.Trouble {
		case HandOver:
			if c.Leader == e.Broker && c.LeaderEpoch == replica.LeaderEpoch && len(c.ISR) > 1 {
				c.retire(e.Broker)
			}
		case Damaged:
			c.excuse(e.Broker)
		case Offline:
			// A log that was never opened has lost nothing.
			c.reviewMissing()
			if _, missing := c.MissingLog(e.Broker); !missing {
				c.doubt(e.Broker)
			}
			c.Offline = with(c.Offline, e.Broker)
		case Online:
			c.Offline = without(c.Offline, e.Broker)
		}
		d.settle(c)
	}
	return nil, nil
}

// excuse lets a damaged replica go and repair itself, if a sound one can lead.
// The damaged copy may otherwise be the only one with the records after the damage.
func (c *change) excuse(id int32) {
	others := without(slices.Concat(c.ISR, eligibleIn(&c.Partition)), id)
	if slices.Contains(c.trusted(), id) && !slices.ContainsFunc(others, c.usable) {
		return
	}
	c.forget(id)
	c.raiseLeaderEpoch = true
}

func (t Trouble) phrase() string {
	switch t {
	case HandOver:
		return "that it cannot lead"
	case Damaged:
		return "a damaged log"
	case Offline:
		return "that its replica is offline"
	}
	return "that its replica is online again"
}
