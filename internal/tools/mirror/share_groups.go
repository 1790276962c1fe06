package mirror

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

// copyShareGroup is copyGroup for a share group. Without its start offsets, the group would
// begin at the end and skip its backlog. What it has finished beyond them is delivered again.
func (r *run) copyShareGroup(ctx context.Context, group string) (bool, error) {
	source, err := r.from.DescribeShareGroupOffsets(ctx, group)
	if err = cmp.Or(err, source.Error(), source[group].Offsets.Error()); err != nil {
		return false, err
	}
	var wanted, changed kadm.Offsets
	source[group].Offsets.Each(func(o kadm.ShareOffset) {
		t := r.topics[o.Topic]
		if t != nil && t.state.Stage == config.MirrorCopying && o.StartOffset >= 0 && uint(o.Partition) < uint(len(t.partitions)) && t.partitions[o.Partition].located {
			wanted.AddOffset(o.Topic, o.Partition, min(o.StartOffset, t.partitions[o.Partition].at.End), -1)
		}
	})
	if len(wanted) == 0 {
		return false, nil
	}
	target, _ := r.to.DescribeShareGroupOffsets(ctx, group) // If that fails, so will the change, and say why.
	wanted.Each(func(o kadm.Offset) {
		if have, ok := target[group].Offsets.Lookup(o.Topic, o.Partition); !ok || have.StartOffset != o.At {
			changed.Add(o)
		}
	})
	if len(changed) == 0 {
		return true, nil
	}
	results, err := r.to.AlterShareGroupOffsets(ctx, group, changed)
	if errors.Is(err, kerr.NonEmptyGroup) {
		r.uncopied = append(r.uncopied, r.differ("The group %s has members on the target, so its offsets are not copied. Stop them.", group))
		return false, nil
	} else if err = cmp.Or(err, results.Error()); firstFatal(err) != nil {
		r.uncopied = append(r.uncopied, r.differ("The target does not take the offsets of the share group %s: %v", group, err))
		return false, nil
	}
	return err == nil, err
}

// copyGroupSettings gives the target's groups the settings that the source's have of their own.
func (r *run) copyGroupSettings(ctx context.Context) (uncopied []string, err error) {
	groups, err := r.From.ConfiguredGroups(ctx)
	if err != nil {
		return refused("The settings of the source's groups are not copied, as this user needs DescribeConfigs on the cluster", err)
	}
	for _, group := range groups {
		entries, err := r.From.DescribeConfigs(ctx, ops.GroupResource(group))
		settings := map[string]*string{}
		for _, e := range entries {
			if e.Source == kmsg.ConfigSourceGroupConfig {
				settings[e.Name] = e.Value
			}
		}
		if err == nil {
			err = r.To.AlterConfigs(ctx, ops.Edits{ops.GroupResource(group): settings})
		}
		more, err := refused("The settings of the group "+group+" are not copied", err)
		if uncopied = append(uncopied, more...); err != nil {
			return nil, err
		}
	}
	return uncopied, nil
}
