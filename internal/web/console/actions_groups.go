package console

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/web"
)

// newOffset is one partition of a reset. Its offsets are strings, which JavaScript cannot round.
type newOffset struct {
	cluster.PartitionID
	Old int64 `json:"old,string"`
	New int64 `json:"new,string"`
}

func (r *request) mayResetOffsets() error {
	return r.require(kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, r.param("group"))
}

// readReset returns the reset that the form asks for, and the command's flags for it.
func (r *request) readReset(f form) (reset ops.Reset, flags string, err error) {
	reset.Timestamp, flags = ops.AtEnd, " --all-topics"
	if name := f.text("topic"); name != "" {
		if r.view.Topic(name) == nil {
			return reset, "", badInput("There is no topic %q.", name)
		}
		reset.Partitions, flags = r.view.Select(func(p *cluster.Partition) bool { return p.Topic == name }), flag("topic", name)
	}
	n, numberErr := strconv.ParseInt(f.text("number"), 10, 64)
	at, timeErr := time.Parse(time.RFC3339, f.text("time"))
	switch to := f.text("to"); {
	case to == "to-earliest":
		reset.Timestamp, flags = ops.AtStart, flags+" --to-earliest"
	case to == "to-latest":
		flags += " --to-latest"
	case to == "to-datetime" && timeErr == nil:
		reset.Timestamp, flags = max(at.UnixMilli(), 0), flags+flag(to, f.text("time"))
	case to == "to-offset" && numberErr == nil:
		reset.To, flags = func(cluster.PartitionID) int64 { return n }, flags+flag(to, strconv.FormatInt(n, 10))
	case to == "shift-by" && numberErr == nil:
		reset.Shift, flags = &n, flags+flag(to, strconv.FormatInt(n, 10))
	default:
		return reset, "", badInput("Say where the group is to go: give a whole number, or a date and a time.")
	}
	return reset, flags, nil
}

// previewed returns the reset to exactly the offsets that the user was shown.
func (r *request) previewed(offsets []newOffset) (ops.Reset, error) {
	wanted := map[cluster.PartitionID]int64{}
	for _, o := range offsets {
		wanted[o.PartitionID] = o.New
	}
	ids := r.view.Select(func(p *cluster.Partition) bool { _, ok := wanted[p.PartitionID]; return ok })
	if len(ids) == 0 || len(ids) != len(wanted) {
		return ops.Reset{}, badInput("The preview no longer fits the cluster's topics. Ask for a new one.")
	}
	return ops.Reset{Partitions: ids, Timestamp: ops.AtEnd, To: func(id cluster.PartitionID) int64 { return wanted[id] }}, nil
}

func (r *request) resetOffsets(ctx context.Context, f form) (o outcome, err error) {
	group := r.param("group")
	reset, flags, err := r.readReset(f)
	if err == nil && f.Confirmed {
		reset, err = r.previewed(f.Offsets)
	}
	if err != nil {
		return o, err
	}
	o.Command = "tidemark groups --reset-offsets" + flag("group", group) + flags + " --execute"
	warn := func(format string, args ...any) { o.Warnings = append(o.Warnings, fmt.Sprintf(format, args...)) }
	err = r.withClient(ctx, func(c *ops.Client) error {
		plan, err := c.PlanReset(ctx, r.view, group, reset, warn)
		if err != nil {
			return err
		}
		if o.Offsets, err = r.describeReset(group, plan); err != nil || !f.Confirmed {
			return err
		}
		return c.CommitReset(ctx, plan)
	})
	if err != nil {
		return o, err
	}
	if f.Confirmed {
		o.Summary = fmt.Sprintf("The offsets of %s were reset.", group)
		r.audit(kmsg.OffsetCommit, kmsg.ACLResourceTypeGroup, group, "offsets reset with"+flags)
	} else {
		o.Summary = fmt.Sprintf("The group %s would go on from these offsets.", group)
		warn("The group's present offsets are overwritten. It never reads the records that it skips, and reads again those that it goes back over.")
	}
	return o, nil
}

// describeReset adds the present offsets to a plan, if the user may carry it out.
func (r *request) describeReset(group string, plan []ops.NewOffset) (offsets []newOffset, err error) {
	if len(plan) == 0 {
		return nil, badInput("The group has no offsets to reset. Name a topic.")
	}
	found, unchecked := r.visibleGroups(group)
	if len(found) == 0 && len(unchecked) > 0 || len(found) > 0 && found[0].Problem != "" {
		return nil, web.Errorf(http.StatusServiceUnavailable, "Nothing was changed, because the group's present offsets could not be read. Try again.")
	}
	committed := map[cluster.PartitionID]int64{}
	for _, g := range found {
		for _, c := range g.Commits {
			committed[cluster.PartitionID{Topic: c.Topic, Partition: c.Partition}] = c.Offset
		}
	}
	for _, planned := range plan {
		if err := r.require(kmsg.ACLOperationRead, topicType, planned.Topic); err != nil {
			return nil, err
		}
		old, has := committed[planned.PartitionID]
		if !has {
			old = status.NoCommit
		}
		offsets = append(offsets, newOffset{planned.PartitionID, old, planned.Offset})
	}
	return offsets, nil
}
