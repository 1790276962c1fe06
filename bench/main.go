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
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// settings is what the flags choose.
type settings struct {
	rows, sides            string
	size, rounds           int
	duration, warmup       time.Duration
	partitions, conns      int
	keys                   int
	dir                    string
	markdown, save, beside string
	list                   bool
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
	quick := f.Bool("quick", false, "the main rows, at sizes that take about 12 minutes with Kafka's full warm-up")
	f.BoolVar(&s.list, "list", false, "list the rows")
	f.StringVar(&s.rows, "rows", "all", "the rows to run, by `names`, or all or main")
	f.StringVar(&s.sides, "sides", "tidemark,kafka", "the brokers to run, by `names`")
	f.IntVar(&s.size, "size", 1024, "`MiB` to write in a round")
	f.IntVar(&s.rounds, "rounds", 3, "rounds of each row under load, of which the best counts")
	f.DurationVar(&s.duration, "duration", 15*time.Second, "length of a round that runs for a time")
	f.DurationVar(&s.warmup, "warmup", 200*time.Second, "load to give Kafka first; Tidemark gets at most 5s")
	f.IntVar(&s.partitions, "partitions", 3000, "partitions in the row of that name")
	f.IntVar(&s.conns, "connections", 1000, "connections in the row of that name")
	f.IntVar(&s.keys, "keys", 10_000_000, "keys to compact; a tenth as many offsets go to the coordinator")
	f.StringVar(&s.dir, "dir", os.TempDir(), "`directory` on the disk to use")
	f.StringVar(&s.markdown, "markdown", "", "also write the table to this `file`, as Markdown")
	f.StringVar(&s.save, "save", "", "write the figures to this `file`, as JSON")
	f.StringVar(&s.beside, "beside", "", "take figures that this run does not measure from a saved `file`")
	_ = f.Parse(args) // It exits on an error.
	if *quick {
		s.rows, s.size, s.rounds, s.duration = "main", 256, 2, 5*time.Second
		_ = f.Parse(args) // Explicit flags win over the preset.
	}
	return s
}

func run(ctx context.Context, s *settings) error {
	if s.list {
		for _, r := range rows() {
			fmt.Printf("%-13s %s\n", r.name, r.about)
		}
		return nil
	}
	chosen, err := choose(s.rows)
	if err != nil {
		return err
	}
	if min(s.size, s.rounds, s.partitions, s.conns, s.keys) < 1 || s.duration <= 0 {
		return errors.New("sizes, counts and the duration must be positive")
	}
	earlier, err := load(s.beside)
	if err != nil {
		return err
	}
	all := results{}
	var failures []error
	for name := range strings.SplitSeq(s.sides, ",") {
		all[name] = figures{}
		failures = append(failures, runSide(ctx, s, name, chosen, all[name]))
	}
	if slices.ContainsFunc(chosen, func(r row) bool { return strings.HasPrefix(r.name, "write") }) && ctx.Err() == nil {
		all[floorSide] = figures{}
		failures = append(failures, measureFloor(s, all[floorSide]))
	}
	return errors.Join(append(failures, report(s, all, earlier))...)
}

func choose(names string) ([]row, error) {
	all, wanted := rows(), strings.Split(names, ",")
	for _, name := range wanted {
		if name != "all" && name != "main" && !slices.ContainsFunc(all, func(r row) bool { return r.name == name }) {
			return nil, fmt.Errorf("no row is named %q; see --list", name)
		}
	}
	return slices.DeleteFunc(all, func(r row) bool {
		return !slices.ContainsFunc(wanted, func(name string) bool { return name == r.name || name == "all" || name == "main" && !r.extra })
	}), nil
}
