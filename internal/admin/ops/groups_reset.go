package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Reset says where a group's offsets are to go. With no field but Partitions and
// Timestamp, each goes to the first record at or after that time, or else to the end.
type Reset struct {
	// Partitions is nil for all in which the group has an offset.
	Partitions []cluster.PartitionID
	// Timestamp is in milliseconds, or AtStart or AtEnd.
	Timestamp int64
	// To gives each partition's offset.
	To func(cluster.PartitionID) int64
	// Shift moves the offsets, which must exist.
	Shift *int64
	// Keep leaves the offsets that exist.
	Keep bool
	// Share says that the group is a share group, or is to be one if it does not exist.
	Share bool
}

// NewOffset is where a reset puts a group in one partition.
type NewOffset struct {
	Group string `json:"group"`
	cluster.PartitionID
	Offset int64 `json:"newOffset"`

	shared bool
}

// pastEnd stands for the end of a log, wherever that is.
const pastEnd = 1 << 62

// PlanReset returns the new offsets of a group that has no members. It warns of
// each that it had to bring within its log.
func (c *Client) PlanReset(ctx context.Context, view *cluster.View, name string, r Reset, warn func(format string, args ...any)) ([]NewOffset, error) {
	group, err := c.DescribeGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	if group != nil && len(group.Members) > 0 {
		return nil, fmt.Errorf("group '%s' has %s, and would overwrite the reset: stop its consumers first", name, english.Plural(len(group.Members), "active member", ""))
	}
	if group != nil && r.Share && group.Type != ShareGroup {
		return nil, fmt.Errorf("group '%s' is a %s group, and not a share group", name, group.Type)
	}
	shared := r.Share || group != nil && group.Type == ShareGroup
	committed, err := c.groupOffsets(ctx, name, shared)
	if err != nil {
		return nil, err
	}
	ids := r.Partitions
	if ids == nil {
		ids = view.Select(func(p *cluster.Partition) bool { _, has := committed[p.PartitionID]; return has })
	}
	found, starts, ends := c.listOffsets(ctx, view, ids, r.Timestamp), c.listOffsets(ctx, view, ids, AtStart), c.listOffsets(ctx, view, ids, AtEnd)
	var plan []NewOffset
	for _, id := range ids {
		listed, hasListed := found[id]
		start, hasStart := starts[id]
		end, hasEnd := ends[id]
		if !hasListed || !hasStart || !hasEnd {
			return nil, fmt.Errorf("nothing was changed, because no leader of %s answers: see `tidemark status`", id)
		}
		wanted, ok := r.wanted(id, committed[id].Committed, listed)
		if !ok {
			return nil, fmt.Errorf("group '%s' has no offset in %s to shift: use --to-offset", name, id)
		}
		offset := min(max(wanted, start), end)
		if offset != wanted && wanted != pastEnd {
			warn("%s holds offsets %d to %d, so %d becomes %d.", id, start, end, wanted, offset)
		}
		plan = append(plan, NewOffset{name, id, offset, shared})
	}
	return plan, nil
}

// wanted is given the partition's offset at r.Timestamp. It fails only for want of an offset to shift.
func (r Reset) wanted(id cluster.PartitionID, committed *int64, listed int64) (offset int64, ok bool) {
	switch current, has := deref(committed), committed != nil; {
	case r.To != nil:
		return r.To(id), true
	case r.Shift != nil:
		return current + min(*r.Shift, pastEnd), has
	case r.Keep && has:
		return current, true
	case listed < 0 || r.Timestamp == AtEnd:
		return pastEnd, true
	}
	return listed, true
}

// CommitReset stores the offsets that PlanReset returned for one group.
func (c *Client) CommitReset(ctx context.Context, plan []NewOffset) error {
	if len(plan) == 0 {
		return nil
	}
	offsets := make(kadm.Offsets)
	for _, o := range plan {
		offsets.AddOffset(o.Topic, o.Partition, o.Offset, -1)
	}
	var results interface{ Error() error }
	var err error
	if plan[0].shared {
		results, err = c.Admin.AlterShareGroupOffsets(ctx, plan[0].Group, offsets)
	} else {
		results, err = c.Admin.CommitOffsets(ctx, plan[0].Group, offsets)
	}
	if err := errors.Join(err, results.Error()); err != nil {
		return fmt.Errorf("reset group '%s': %w", plan[0].Group, WithHint(err))
	}
	return nil
}
