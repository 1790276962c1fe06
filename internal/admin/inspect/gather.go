package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	// followInterval is how often Follow looks at its own node for a sign of new events.
	followInterval = 500 * time.Millisecond
	// copySources is how many brokers are asked for their copies of other nodes' events.
	copySources = 3
	// maxReplies bounds how often one Gather asks a node.
	maxReplies = 4
)

// Follow keeps a timeline up to date until ctx ends, whether or not anybody looks at it.
// It asks other nodes only after the metadata has changed, or its own node has logged
// an event. So a quiet cluster costs no requests. current may return nil.
func (t *Timeline) Follow(ctx context.Context, current func() *Client) {
	var seen *metadata.Image
	for owed := 0; wait.Sleep(ctx, followInterval) == nil; {
		c := current()
		if c == nil {
			continue
		}
		own, _ := c.Local.Events(ctx, t.cursorsNow()[c.Config().ID].own)
		if image := c.Image(); image != seen || len(own) > 0 {
			// A change is explained a moment after it is made, so a second round follows.
			seen, owed = image, 2
		}
		if owed > 0 && c.Gather(ctx, t, c.Quorum(ctx).Controllers) {
			owed--
		}
	}
}

// Gather adds to a timeline what the nodes have logged since they were last asked, and
// what some brokers have copied from others. It reports whether it has all that they offered.
func (c *Client) Gather(ctx context.Context, t *Timeline, controllers []status.Member) (complete bool) {
	self, brokers := c.Config().ID, c.brokers()
	nodes, sources := maps.Clone(brokers), addresses{}
	for _, m := range controllers {
		if !m.Missing && c.Image().Broker(m.ID) == nil {
			nodes[m.ID] = m.Address
		}
	}
	nodes[self] = ""
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		if id != self && len(sources) < copySources {
			sources[id] = brokers[id]
		}
	}
	for round := 0; round < maxReplies && len(nodes)+len(sources) > 0; round++ {
		own, copies := c.askForEvents(ctx, t, nodes, sources)
		if round == 0 && ctx.Err() == nil && c.Current() {
			c.noteSilence(brokers, own)
		}
		maps.DeleteFunc(nodes, func(id int32, _ string) bool { return len(own[id]) < status.EventsPerReply })
		maps.DeleteFunc(sources, func(id int32, _ string) bool { return len(copies[id].Copied.Events) < status.EventsPerReply })
	}
	return len(nodes)+len(sources) == 0
}

func (c *Client) askForEvents(ctx context.Context, t *Timeline, nodes, sources addresses) (own map[int32][]status.Event, copies map[int32]status.Summary) {
	cursors := t.cursorsNow()
	var wg sync.WaitGroup
	wg.Go(func() {
		copies = askEach(ctx, c, sources, apikey.InspectSummary, status.Inspector.Summary, func(id int32) status.SummaryRequest {
			return status.SummaryRequest{CopiedAfter: new(cursors[id].copied)}
		})
	})
	own = askEach(ctx, c, nodes, apikey.InspectEvents, status.Inspector.Events, func(id int32) time.Time { return cursors[id].own })
	wg.Wait()
	// Copies come first, since they may hold the event that a node has replaced by the mark of a gap.
	for id, summary := range copies {
		t.add(id, summary.Copied.Events, cursor{copied: summary.Copied.Next})
	}
	for id, events := range own {
		var read cursor
		for _, e := range events {
			read.own = later(read.own, e.Time)
		}
		t.add(id, events, read)
	}
	return own, copies
}

// noteSilence logs the brokers that stop answering while the metadata has them alive. With no
// controller to fence them, nothing else would put their deaths on the timeline.
func (c *Client) noteSilence(asked addresses, answers map[int32][]status.Event) {
	self, unfenced := c.Config(), c.brokers()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || !self.Broker { // A node that is only a controller may lack the credentials to ask.
		return
	}
	was := c.silent
	c.silent = map[int32]bool{}
	for _, id := range slices.Sorted(maps.Keys(asked)) {
		_, answered := answers[id]
		switch c.silent[id] = !answered && unfenced[id] != ""; {
		case c.silent[id] && !was[id]:
			c.Logger.Warn(fmt.Sprintf("Broker %d does not answer node %d, and no controller has fenced it.", id, self.ID), event.Broker.Attr(), "broker", id)
		case answered && was[id]:
			c.Logger.Info(fmt.Sprintf("Broker %d answers node %d again.", id, self.ID), event.Broker.Attr(), "broker", id)
		}
	}
}
