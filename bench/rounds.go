package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"
)

const (
	// roundLimit ends a round that hangs.
	roundLimit = 3 * time.Minute
	// A round that beats all before it by more than the usual spread earns another,
	// up to extraRounds: the side may not have been warm.
	spread      = 1.1
	extraRounds = 2
	// tidemarkWarmup is enough for a program that is compiled ahead of time.
	tidemarkWarmup = 3 * time.Second
)

func (s *side) runRow(ctx context.Context, r row) (err error) {
	rounds, start := 1, time.Now()
	if r.warm && !r.once {
		rounds = s.rounds
	}
	for i := 0; err == nil && (i < rounds || s.improving && i < rounds+extraRounds); i++ {
		s.improving = false
		err = s.attemptWithin(ctx, cmp.Or(r.limit, roundLimit), r.name, r.run)
		s.improving = s.improving && rounds > 1
	}
	log.Printf("%s: row %s took %v", s.program.Name, r.name, time.Since(start).Round(time.Second/10))
	return err
}

// attempt runs one round. After a failure it shows the nodes' logs, and starts
// those that are down, for the sake of the next row.
func (s *side) attempt(ctx context.Context, name string, do func(*side, context.Context) error) error {
	return s.attemptWithin(ctx, roundLimit, name, do)
}

func (s *side) attemptWithin(ctx context.Context, limit time.Duration, name string, do func(*side, context.Context) error) error {
	round, cancel := context.WithTimeout(ctx, limit)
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

// warmUp gives a JVM the time to compile every path that the rows will take. It
// goes through them all in passes, from tiny rounds to larger ones: a path that is
// first taken late makes the JVM throw away code that it had compiled for others.
func (s *side) warmUp(ctx context.Context, rows []row) error {
	length := s.warmup
	if s.program.Name != "Kafka" {
		length = min(length, tidemarkWarmup)
	}
	log.Printf("%s: warming up for %v", s.program.Name, length)
	measuring, figures := s.settings, s.figures
	defer func() { s.settings, s.figures = measuring, figures }()
	s.settings, s.figures = new(*s.settings), nil

	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.warm || r.once || r.ours })
	end := time.Now().Add(length)
	for pass := 1; time.Now().Before(end); pass++ {
		s.size = min(measuring.size, 8*pass*pass, 64)
		s.duration = min(measuring.duration, time.Duration(pass)*time.Second)
		if err := s.attempt(ctx, "warm-up", workload{}.measure); err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(r row) bool {
			return time.Now().Before(end) && s.attempt(ctx, "warm-up", r.run) != nil // Its own turn will report it.
		})
		log.Printf("%s: pass %d of the warm-up is over", s.program.Name, pass)
	}
	return nil
}

// record keeps a measure's best round.
func (s *side) record(key string, value float64) {
	if s.figures == nil {
		return
	}
	log.Printf("%s: %s = %s", s.program.Name, key, number(value))
	if best, ok := s.figures[key]; !ok || value < best {
		s.figures[key], s.improving = value, s.improving || value*spread < best
	}
}
