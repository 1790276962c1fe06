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
	roundLimit = 15 * time.Minute
	// tidemarkWarmup is enough for a program that is compiled ahead of time.
	tidemarkWarmup = 5 * time.Second
)

// side is one broker program under test, and its current cluster.
type side struct {
	*settings
	program rig.Program
	figures figures
	payload payload

	cluster   *rig.Cluster
	admin     *kadm.Client
	firstAck  time.Duration // From the cluster's launch.
	topicsRun int
	tlsAddrs  []string
	tlsConfig *tls.Config
}

func runSide(ctx context.Context, set *settings, name string, chosen []row, into figures) error {
	find, ok := map[string]func(context.Context) (rig.Program, error){"tidemark": rig.Tidemark, "kafka": rig.Kafka}[name]
	if !ok {
		return fmt.Errorf("no side is named %q; there are tidemark and kafka", name)
	}
	program, err := find(ctx)
	if err != nil {
		return err
	}
	s := &side{settings: set, program: program, figures: into, payload: newPayload()}
	var failures []error
	if shared := slices.DeleteFunc(slices.Clone(chosen), func(r row) bool { return r.stage == alone }); len(shared) > 0 {
		failures = append(failures, s.onCluster(ctx, rig.Options{}, shared))
	}
	for _, r := range chosen {
		if r.stage == alone && ctx.Err() == nil {
			failures = append(failures, s.onCluster(ctx, r.options, []row{r}))
		}
	}
	return errors.Join(failures...)
}

// onCluster runs rows on a new cluster. One that fails does not stop the rest.
func (s *side) onCluster(ctx context.Context, opts rig.Options, rows []row) (err error) {
	if err := s.prepare(ctx, opts, hasRow(rows, "tls")); err != nil {
		return err
	}
	defer func() {
		s.admin.Close()
		err = errors.Join(err, s.cluster.Close())
	}()
	if err := s.attempt(ctx, "launch", (*side).launch); err != nil {
		return err
	}
	var failures []error
	for i, r := range rows {
		rounds := 1
		if r.stage == loaded {
			rounds = s.rounds
			if i == 0 || rows[i-1].stage != loaded {
				failures = append(failures, s.warmUp(ctx, rows))
			}
		}
		var err error
		for ; rounds > 0 && err == nil; rounds-- {
			err = s.attempt(ctx, r.name, r.run)
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func hasRow(rows []row, name string) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.name == name })
}

func (s *side) attempt(ctx context.Context, name string, do func(*side, context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	if err := do(s, ctx); err != nil {
		err = fmt.Errorf("%s, %s: %w", s.program.Name, name, err)
		log.Print(err)
		return err
	}
	return nil
}

func (s *side) prepare(ctx context.Context, opts rig.Options, withTLS bool) (err error) {
	// Each round deletes its topic, which should not weigh on the next.
	properties := map[string]string{"log.segment.delete.delay.ms": "0"}
	maps.Copy(properties, opts.Properties)
	opts.Properties, opts.Parent = properties, s.dir
	if s.cluster, err = rig.New(ctx, s.program, opts); err != nil {
		return err
	}
	if s.tlsAddrs = nil; withTLS {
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
	s.size, s.duration = min(s.size, 256), min(s.duration, 3*time.Second)

	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.stage != loaded || r.extra })
	end := time.Now().Add(length)
	for i := 0; time.Now().Before(end); i++ {
		do := workload{}.measure
		if i%2 == 1 && len(rows) > 0 {
			do = rows[i/2%len(rows)].run
		}
		if err := s.attempt(ctx, "warm-up", do); err != nil {
			return err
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
