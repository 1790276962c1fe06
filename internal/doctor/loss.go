package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Loss is what would follow if some nodes were lost now. It leaves out what is
// out of service already.
type Loss struct {
	Offline     []string `json:"offline"`
	WritesStop  []string `json:"writesStop"`
	LosesQuorum bool     `json:"losesQuorum"`
}

// Harmless reports whether everything would go on.
func (l Loss) Harmless() bool { return len(l.Offline)+len(l.WritesStop) == 0 && !l.LosesQuorum }

// Losing returns what would follow from the loss of these nodes.
func (c *Cluster) Losing(lost ...int32) Loss {
	var loss Loss
	down := c.Down()
	for t, p := range c.partitions() {
		if outside(p.ISR, lost) == len(p.ISR) {
			continue
		}
		switch now, left := t.Condition(p, down), outside(p.ISR, down, lost); {
		case now < Offline && left == 0:
			loss.Offline = append(loss.Offline, t.name(p))
		case now < UnderMinISR && left < t.needed(p):
			loss.WritesStop = append(loss.WritesStop, t.name(p))
		}
	}
	var voting []int32
	for _, v := range c.Voters {
		if !v.Missing {
			voting = append(voting, v.ID)
		}
	}
	majority := len(c.Voters)/2 + 1
	loss.LosesQuorum = len(voting) >= majority && outside(voting, lost) < majority
	return loss
}

func (l Loss) String() string {
	var parts []string
	if len(l.Offline) > 0 {
		parts = append(parts, some(l.Offline)+" would go offline")
	}
	if len(l.WritesStop) > 0 {
		parts = append(parts, some(l.WritesStop)+" would stop taking writes")
	}
	if l.LosesQuorum {
		parts = append(parts, "the controllers would lose their majority")
	}
	return strings.Join(parts, "; ")
}

func some(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// losses tries the loss of each broker, and of each rack.
func losses(c *Cluster) []Finding {
	broker := Finding{
		Check: "broker-loss", Severity: Warning, Summary: "Losing one broker would cause an outage",
		Consequence: "These brokers can neither fail nor be restarted without clients noticing.",
		Fix:         "Fix the findings above. Before stopping a broker, ask whether it is safe.",
	}
	for _, b := range c.Brokers {
		if loss := c.Losing(b.ID); !loss.Harmless() {
			broker.add(fmt.Sprintf("without broker %d, %s", b.ID, loss), fmt.Sprint("tidemark can-stop ", b.ID))
		}
	}
	rack := Finding{
		Check: "rack-loss", Severity: Warning, Summary: "Losing one rack would cause an outage",
		Consequence: "A failure of its power or its network would be felt by clients.",
		Fix:         "Use at least three racks, with a controller in each, and spread the copies over them.",
	}
	racks := c.racks()
	for _, name := range slices.Sorted(maps.Keys(racks)) {
		if loss := c.Losing(racks[name]...); !loss.Harmless() {
			rack.add(fmt.Sprintf("without rack %s, %s", name, loss), "tidemark rebalance")
		}
	}
	return []Finding{broker, rack}
}
