package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Loss is what would follow if some nodes were lost now.
type Loss struct {
	// Short are the partitions that would lose a copy that is in sync, and be left
	// with too few. One that is short already counts, since it would be worse off.
	Short []Shortfall
	// Voting is how many voters would be left, of a Majority that it takes.
	Voting, Majority int
	// LosesQuorum is set if a voter would be lost, and too few be left.
	LosesQuorum bool
}

// Shortfall is a partition with fewer copies in sync than it needs.
type Shortfall struct {
	Topic  string
	Index  int32
	Left   []int32
	Needed int
}

// Harmless reports whether everything would go on.
func (l Loss) Harmless() bool { return len(l.Short) == 0 && !l.LosesQuorum }

// Losing returns what would follow from the loss of these nodes.
func (c *Cluster) Losing(lost ...int32) Loss {
	var loss Loss
	down := c.Down()
	for t, p := range c.partitions() {
		if outside(p.ISR, lost) < len(p.ISR) && outside(p.ISR, down, lost) < t.needed(p) {
			left := slices.DeleteFunc(slices.Clone(p.ISR), func(id int32) bool { return slices.Contains(down, id) || slices.Contains(lost, id) })
			loss.Short = append(loss.Short, Shortfall{t.Name, p.Index, left, t.needed(p)})
		}
	}
	var voting []int32
	for _, v := range c.Voters {
		if !v.Missing {
			voting = append(voting, v.ID)
		}
	}
	loss.Voting, loss.Majority = outside(voting, lost), len(c.Voters)/2+1
	loss.LosesQuorum = loss.Voting < len(voting) && loss.Voting < loss.Majority
	return loss
}

func (l Loss) String() string {
	var offline, unwritable, parts []string
	for _, s := range l.Short {
		if name := fmt.Sprintf("%s-%d", s.Topic, s.Index); len(s.Left) == 0 {
			offline = append(offline, name)
		} else {
			unwritable = append(unwritable, name)
		}
	}
	if len(offline) > 0 {
		parts = append(parts, some(offline)+" would be offline")
	}
	if len(unwritable) > 0 {
		parts = append(parts, some(unwritable)+" would take no writes")
	}
	if l.LosesQuorum {
		parts = append(parts, "the controllers would have no majority")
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
