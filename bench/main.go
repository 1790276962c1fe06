// Command bench runs Tidemark and Apache Kafka, one after the other, from the
// same properties and under the same client, and prints what it measured side by
// side. Run it from the checkout, on an otherwise idle Linux machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// settings is what the flags choose.
type settings struct {
	rows, sides       string
	against           string
	size, rounds      int
	duration, warmup  time.Duration
	budget            time.Duration
	partitions, conns int
	keys, segments    int
	dir               string
	save, beside      string
	list, publish     bool
	bare              bool
}

func main() {
	log.SetFlags(log.Ltime)
	// The client shares the processors with the brokers, so it trades memory for time.
	debug.SetGCPercent(400)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parse(os.Args[1:]))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) *settings {
	s := new(settings)
	f := flag.NewFlagSet("bench", flag.ExitOnError)
	f.BoolVar(&s.list, "list", false, "list the rows")
	f.StringVar(&s.rows, "rows", "all", "the rows to run, by `names`, or all, main or none")
	f.StringVar(&s.sides, "sides", "tidemark,kafka", "the brokers to run, by `names`")
	f.StringVar(&s.against, "against", "", "run this earlier `commit` in the place of Kafka")
	f.IntVar(&s.size, "size", 256, "`MiB` to write in a round")
	f.IntVar(&s.rounds, "rounds", 3, "rounds of each row under load, of which the best counts; up to two more while it gets faster")
	f.DurationVar(&s.duration, "duration", 3*time.Second, "length of a round that runs for a time")
	f.DurationVar(&s.warmup, "warmup", 200*time.Second, "load to give Kafka first; Tidemark gets at most 3s")
	f.DurationVar(&s.budget, "budget", 0, "stop after this long, and report what was measured")
	f.IntVar(&s.partitions, "partitions", 3000, "partitions in the row of that name; growth takes ten times as many")
	f.IntVar(&s.conns, "connections", 1000, "connections in the row of that name; growth takes ten times as many")
	f.IntVar(&s.keys, "keys", 10_000_000, "keys to compact; a tenth as many offsets go to the coordinator")
	f.IntVar(&s.segments, "segments", 100_000, "segments to put in the bucket, in the row growth-segments")
	f.StringVar(&s.dir, "dir", os.TempDir(), "`directory` on the disk to use")
	f.BoolVar(&s.publish, "publish", false, "rewrite the tables and the chart of docs/performance.md after each row")
	f.StringVar(&s.save, "save", "", "write the figures to this `file`, as JSON, after each row")
	f.StringVar(&s.beside, "beside", "", "take figures that this run does not measure from a saved `file`")
	f.BoolVar(&s.bare, bareFlag, false, "be the server of the connections' floor; the benchmark starts it")
	_ = f.Parse(args) // It exits on an error.
	return s
}

func run(ctx context.Context, s *settings) error {
	if s.bare {
		return serveBare(os.Stdout)
	}
	if s.list {
		for _, r := range rowsOf(trials()) {
			fmt.Printf("%-18s %s\n", r.name, r.about)
		}
		return nil
	}
	turns, err := schedule(s.rows, s.sides)
	if err != nil {
		return err
	}
	if min(s.size, s.rounds, s.partitions, s.conns, s.keys, s.segments) < 1 || s.duration <= 0 {
		return errors.New("sizes, counts and the duration must be positive")
	}
	if s.against != "" && (s.publish || s.beside != "") {
		return errors.New("--against cannot go with --publish or --beside, whose figures are Kafka's")
	}
	sheet, err := newSheet(s)
	if err != nil {
		return err
	}
	if s.budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.budget)
		defer cancel()
	}
	dir, err := os.MkdirTemp(s.dir, "bench-")
	if err != nil {
		return err
	}
	var failures []error
	for _, t := range turns {
		if ctx.Err() == nil {
			failures = append(failures, t.take(ctx, s, sheet, oldFiles(dir)))
		}
	}
	failures = append(failures, ctx.Err(), sheet.write(), sheet.print(os.Stdout))
	log.Printf("Measuring is over; deleting %s", dir)
	return errors.Join(append(failures, oldFiles(dir).remove())...)
}
