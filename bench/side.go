package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// side is one broker program under test, and its cluster.
type side struct {
	*settings
	program   testkit.Program
	figures   figures // Nil while warming up.
	improving bool    // The last round was clearly the best so far.
	payload   payload

	cluster   *testkit.Cluster
	admin     *kadm.Client
	firstAck  time.Duration // From the cluster's launch.
	topicsRun int
	tlsAddrs  []string
	tlsConfig *tls.Config
}

// take runs the turn's rows on a new cluster. One that fails does not stop the rest.
func (t turn) take(ctx context.Context, set *settings, into *sheet, files oldFiles) (err error) {
	s := &side{settings: set, figures: into.of(t.side), payload: newPayload()}
	if s.program, err = set.load(ctx, t.side); err != nil {
		return err
	}
	if err := s.prepare(ctx, t.options, hasRow(t.rows, "tls") || hasRow(t.rows, "read")); err != nil {
		return err
	}
	defer func() {
		s.admin.Close()
		err = errors.Join(err, files.retire(s.cluster))
	}()
	if err := s.attempt(ctx, "launch", (*side).launch); err != nil {
		return err
	}
	var failures []error
	firstWarm := slices.IndexFunc(t.rows, func(r row) bool { return r.warm })
	for i, r := range t.rows {
		if i == firstWarm {
			failures = append(failures, s.warmUp(ctx, t.rows))
		}
		if ctx.Err() == nil {
			failures = append(failures, s.runRow(ctx, r))
			if s.improving {
				into.noteImproving(s.program.Name, r.name)
			}
			failures = append(failures, into.write())
		}
	}
	return errors.Join(failures...)
}

// load builds or fetches a side's program. With --against, an earlier commit takes Kafka's place.
func (s *settings) load(ctx context.Context, side string) (testkit.Program, error) {
	if side == ourSide || s.against == "" {
		return programs()[side](ctx)
	}
	// Builds are cached by name, and a name such as HEAD~1 changes its meaning.
	commit, err := testkit.Command(ctx, "git", "rev-parse", "--short", "--verify", "--end-of-options", s.against+"^{commit}").Output()
	if err != nil {
		return testkit.Program{}, fmt.Errorf("--against %s names no commit of this checkout: %w", s.against, err)
	}
	return testkit.Release(ctx, strings.TrimSpace(string(commit)))
}

func (s *side) prepare(ctx context.Context, opts testkit.Options, withTLS bool) (err error) {
	// Each round deletes its topic, which should not weigh on the next. Kafka also
	// looks for logs to delete this often, so at 0 it would wake every millisecond.
	properties := map[string]string{"log.segment.delete.delay.ms": "100"}
	if s.against != "" {
		properties["log.flush.interval.messages"] = "1" // Today's default, which an earlier commit may not have.
	}
	maps.Copy(properties, opts.Properties)
	opts.Program, opts.Properties, opts.Parent, opts.StateReplication = s.program, properties, s.dir, true
	if s.cluster, err = testkit.New(ctx, opts); err != nil {
		return err
	}
	if withTLS {
		err = s.addTLSListeners()
	}
	if err == nil {
		s.admin, err = s.newAdmin()
	}
	if err != nil {
		return errors.Join(err, s.cluster.Close())
	}
	return nil
}

// usage returns the cluster's total CPU time, and the rest as on its worst node.
func (s *side) usage() (testutil.Usage, error) {
	var all testutil.Usage
	for _, n := range s.cluster.Nodes {
		u, err := n.Usage()
		if err != nil {
			return all, errors.Join(err, n.Failure())
		}
		all = testutil.Usage{
			CPU:          all.CPU + u.CPU,
			Resident:     max(all.Resident, u.Resident),
			PeakResident: max(all.PeakResident, u.PeakResident),
			OpenFiles:    max(all.OpenFiles, u.OpenFiles),
		}
	}
	return all, nil
}

// cost is the time that some work took, and the brokers' CPU time meanwhile.
type cost struct{ wall, cpu time.Duration }

func (s *side) costOf(work func() error) (cost, error) {
	before, err := s.usage()
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	wall := time.Since(start)
	after, err := s.usage()
	return cost{wall: wall, cpu: after.CPU - before.CPU}, err
}

func (s *side) recordCost(name string, c cost, units float64) {
	s.record(name+".time", c.wall.Seconds()/units)
	s.record(name+".cpu", c.cpu.Seconds()/units)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
