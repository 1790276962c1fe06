package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// group names a group with its kind, since an id may have passed from one kind to the other.
type group struct {
	id    string
	share bool
}

// commitGroups gives the groups their offsets in these topics, and notes the topics for which that fails.
func (p *Plan) commitGroups(ctx context.Context, topics []*Topic, ends map[*Topic][]int64, failures map[*Topic]error) {
	groups, byName := map[group]kadm.Offsets{}, map[string]*Topic{}
	for _, t := range topics {
		byName[t.Name] = t
		for _, c := range t.commits {
			// An offset beyond the end would make a consumer reset. The source's leader epochs mean nothing here.
			g := group{c.Group, c.Share}
			offsets := groups[g]
			offsets.Add(kadm.Offset{Topic: t.Name, Partition: c.Partition, At: min(c.Offset, ends[t][c.Partition]), LeaderEpoch: -1, Metadata: string(c.Metadata)})
			groups[g] = offsets
		}
	}
	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(requestsAtOnce)
	for g, offsets := range groups {
		running.Go(func() error {
			kept, err := p.commitPatiently(ctx, g, offsets)
			mu.Lock()
			defer mu.Unlock()
			if kept {
				p.note("The group %s has other offsets on the target already, and keeps them.", g.id)
			}
			for name := range offsets {
				if err != nil {
					failures[byName[name]] = fmt.Errorf("group %s: %w", g.id, err)
				}
			}
			return nil
		})
	}
	_ = running.Wait() // Each has noted its own failure.
}

// commitPatiently waits for a coordinator that is new, or has not heard of a topic yet.
func (p *Plan) commitPatiently(ctx context.Context, g group, offsets kadm.Offsets) (kept bool, err error) {
	commit := p.commit
	if g.share {
		commit = p.setShareStarts
	}
	for start := time.Now(); ; {
		kept, err = commit(ctx, g.id, offsets)
		if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.NonEmptyGroup) {
			return kept, errors.New("it has members, so its offsets cannot be set. Stop them and run this again, or add --skip offsets")
		}
		if !kerr.IsRetriable(err) || time.Since(start) > p.opts.To.Timeout || wait.Sleep(ctx, 100*time.Millisecond) != nil {
			return kept, err
		}
	}
}

// commit sets the offsets that the group lacks, and reports whether it has others.
func (p *Plan) commit(ctx context.Context, group string, offsets kadm.Offsets) (kept bool, err error) {
	existing, err := p.opts.To.Admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, err
	}
	lacking, kept := compareOffsets(offsets, existing.Offsets())
	if len(lacking) == 0 {
		return kept, nil
	}
	return kept, p.opts.To.Admin.CommitAllOffsets(ctx, group, lacking)
}

// setShareStarts is commit for a share group.
func (p *Plan) setShareStarts(ctx context.Context, group string, offsets kadm.Offsets) (kept bool, err error) {
	described, err := p.opts.To.Admin.DescribeShareGroupOffsets(ctx, group)
	if err = cmp.Or(err, described.Error(), described[group].Offsets.Error()); err != nil {
		return false, err
	}
	var existing kadm.Offsets
	described[group].Offsets.Each(func(o kadm.ShareOffset) { existing.AddOffset(o.Topic, o.Partition, o.StartOffset, -1) })
	lacking, kept := compareOffsets(offsets, existing)
	if len(lacking) == 0 {
		return kept, nil
	}
	results, err := p.opts.To.Admin.AlterShareGroupOffsets(ctx, group, lacking)
	return kept, cmp.Or(err, results.Error())
}

func compareOffsets(wanted, existing kadm.Offsets) (lacking kadm.Offsets, differ bool) {
	wanted.Each(func(o kadm.Offset) {
		if have, ok := existing.Lookup(o.Topic, o.Partition); !ok || have.At < 0 {
			lacking.Add(o)
		} else if have.At != o.At {
			differ = true
		}
	})
	return lacking, differ
}
