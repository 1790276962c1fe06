package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/rig"
)

const (
	// roundLimit ends a round that hangs.
	roundLimit = 3 * time.Minute
	// tidemarkWarmup is enough for a program that is compiled ahead of time.
	tidemarkWarmup = 3 * time.Second
)

// side is one broker program under test, and its cluster.
type side struct {
	*settings
	program rig.Program
	figures figures // Nil while warming up.
	payload payload

	cluster   *rig.Cluster
	admin     *kadm.Client
	firstAck  time.Duration // From the cluster's launch.
	topicsRun int
	tlsAddrs  []string
	tlsConfig *tls.Config
}

// take runs the turn's rows on a new cluster. One that fails does not stop the rest.
func (t turn) take(ctx context.Context, set *settings, into *sheet, files leftovers) (err error) {
	s := &side{settings: set, figures: into.of(t.side), payload: newPayload()}
	if s.program, err = programs()[t.side](ctx); err != nil {
		return err
	}
	if err := s.prepare(ctx, t.options, hasRow(t.rows, "tls")); err != nil {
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
			failures = append(failures, s.runRow(ctx, r), into.write())
		}
	}
	return errors.Join(failures...)
}

func (s *side) runRow(ctx context.Context, r row) (err error) {
	rounds, start := 1, time.Now()
	if r.warm && !r.once {
		rounds = s.rounds
	}
	for ; rounds > 0 && err == nil; rounds-- {
		err = s.attempt(ctx, r.name, r.run)
	}
	log.Printf("%s: row %s took %v", s.program.Name, r.name, time.Since(start).Round(time.Second/10))
	return err
}

// attempt runs one round. After a failure it shows the nodes' logs, and starts
// those that are down, for the sake of the next row.
func (s *side) attempt(ctx context.Context, name string, do func(*side, context.Context) error) error {
	round, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	err := do(s, round)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s, %s: %w", s.program.Name, name, err)
	if log.Print(err); ctx.Err() != nil {
		return err
	}
	for _, n := range s.cluster.Nodes {
		log.Printf("The log of node %d ends:\n%s", n.ID, n.LogTail(12))
	}
	return errors.Join(err, s.cluster.Launch())
}

func (s *side) prepare(ctx context.Context, opts rig.Options, withTLS bool) (err error) {
	// Each round deletes its topic, which should not weigh on the next.
	properties := map[string]string{"log.segment.delete.delay.ms": "0"}
	maps.Copy(properties, opts.Properties)
	opts.Properties, opts.Parent = properties, s.dir
	if s.cluster, err = rig.New(ctx, s.program, opts); err != nil {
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

// warmUp gives a JVM the time to compile every path that the rows will take.
func (s *side) warmUp(ctx context.Context, rows []row) error {
	length := s.warmup
	if s.program.Name != "Kafka" {
		length = min(length, tidemarkWarmup)
	}
	log.Printf("%s: warming up for %v", s.program.Name, length)
	measuring, figures := s.settings, s.figures
	defer func() { s.settings, s.figures = measuring, figures }()
	s.settings, s.figures = new(*s.settings), nil
	s.size, s.duration = min(s.size, 128), min(s.duration, 2*time.Second)

	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.warm || r.once })
	end := time.Now().Add(length)
	for i := 0; time.Now().Before(end); i++ {
		// Plain writes, every other time, keep up the load.
		if i%2 == 0 || len(rows) == 0 {
			if err := s.attempt(ctx, "warm-up", workload{}.measure); err != nil {
				return err
			}
		} else if next := i / 2 % len(rows); s.attempt(ctx, "warm-up", rows[next].run) != nil {
			rows = slices.Delete(rows, next, next+1) // Its own turn will report it.
		}
	}
	return nil
}

// record keeps a measure's best round.
func (s *side) record(key string, value float64) {
	if s.figures != nil {
		log.Printf("%s: %s = %s", s.program.Name, key, number(value))
		s.figures.keepBest(key, value)
	}
}

// usage returns the cluster's total CPU time, and the rest as on its worst node.
func (s *side) usage() (rig.Usage, error) {
	var all rig.Usage
	for _, n := range s.cluster.Nodes {
		u, err := n.Usage()
		if err != nil {
			return all, errors.Join(err, n.Failure())
		}
		all = rig.Usage{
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

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
