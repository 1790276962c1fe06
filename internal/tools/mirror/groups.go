package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

// groupsAtOnce bounds the size of a request for offsets.
const groupsAtOnce = 200

// copyGroups copies the offsets that groups have committed in the topics being copied.
func (r *run) copyGroups(ctx context.Context) error {
	if r.uncopied = nil; len(r.copying()) == 0 {
		return nil
	}
	groups, err := r.from.ListGroups(ctx)
	if err != nil {
		return wrap("list the source's groups", err, "")
	}
	if r.Mode == CutOver {
		ctx = kadm.RequireStable(ctx)
	}
	copied := 0
	for ids := range slices.Chunk(groups.Groups(), groupsAtOnce) {
		source := r.from.FetchManyOffsets(ctx, ids...)
		for _, id := range ids {
			if failure := source[id].Err; failure != nil && !errors.Is(failure, kerr.GroupIDNotFound) {
				err = errors.Join(err, wrap("read the offsets of the group "+id, failure, ""))
				continue
			}
			done, failure := r.copyGroup(ctx, groups[id], source[id].Fetched)
			if failure == nil && r.Mode == CutOver {
				failure = r.checkStopped(ctx, groups[id], done)
			}
			if err = errors.Join(err, wrap("copy the offsets of the group "+id, failure, "")); done {
				copied++
			}
		}
	}
	r.groups = copied
	return err
}

// copyGroup reports whether the target now has offsets of the group from the source.
func (r *run) copyGroup(ctx context.Context, listed kadm.ListedGroup, source kadm.OffsetResponses) (bool, error) {
	if listed.ProtocolType == ops.ShareGroup {
		return r.copyShareGroup(ctx, listed.Group)
	}
	return r.copyCommitted(ctx, listed.Group, source)
}

func (r *run) copyCommitted(ctx context.Context, group string, source kadm.OffsetResponses) (bool, error) {
	var wanted, changed kadm.Offsets
	for _, o := range source.Sorted() {
		t := r.topics[o.Topic]
		if t == nil || t.state.Stage != config.MirrorCopying || o.Partition < 0 || int(o.Partition) >= len(t.partitions) {
			continue
		}
		if o.Err != nil {
			return false, o.Err
		}
		// An offset beyond the copy would make a consumer reset. The source's leader epochs mean nothing here.
		if p := t.partitions[o.Partition]; o.At >= 0 && p.located {
			wanted.Add(kadm.Offset{Topic: o.Topic, Partition: o.Partition, At: min(o.At, p.at.End), LeaderEpoch: -1, Metadata: o.Metadata})
		}
	}
	if len(wanted) == 0 {
		return false, nil
	}
	target, err := r.to.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, err
	}
	wanted.Each(func(o kadm.Offset) {
		have, ok := target.Lookup(o.Topic, o.Partition)
		// A leader epoch shows that a consumer has committed it, whose progress must stand.
		moved := have.LeaderEpoch >= 0 && have.At >= o.At
		if !ok || !moved && (have.At != o.At || have.Metadata != o.Metadata) {
			changed.Add(o)
		}
	})
	if len(changed) == 0 {
		return true, nil
	}
	err = r.to.CommitAllOffsets(ctx, group, changed)
	if errors.Is(err, kerr.UnknownMemberID) {
		r.uncopied = append(r.uncopied, r.differ("The group %s has members on the target, so its offsets are not copied. Stop them.", group))
		return false, nil
	}
	return err == nil, err
}

// checkStopped notes a group that still reads the topics on the source, whether or
// not it has committed anything yet.
func (r *run) checkStopped(ctx context.Context, listed kadm.ListedGroup, hasOffsets bool) error {
	if listed.State == "Empty" {
		return nil
	}
	group, err := r.From.DescribeGroup(ctx, listed.Group)
	if err != nil || group == nil {
		return err
	}
	copied := func(p cluster.PartitionID) bool {
		t := r.topics[p.Topic]
		return t != nil && t.state.Stage == config.MirrorCopying
	}
	if slices.ContainsFunc(group.Members, func(m ops.GroupMember) bool { return hasOffsets || slices.ContainsFunc(m.Assigned, copied) }) {
		r.uncopied = append(r.uncopied, r.differ(
			"The group %s still has members on the source, and what they commit from now on is not copied. Stop them.", listed.Group))
	}
	return nil
}
