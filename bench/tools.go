package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// tools takes the figures that Kafka's tools print, which leave out their own
// start-up and, for the consumer, joining its group.
func (s *side) tools(ctx context.Context) error {
	records := strconv.Itoa(2 * s.size * mib / recordSize)
	perGiB := func(mibPerSecond float64) float64 { return 1024 / mibPerSecond }
	err := s.withTopic(ctx, topic{}, func(t topic) error {
		rate, err := s.tool(ctx, t, `\(([\d.]+) MB/sec\).*99\.9th`, "producer-perf-test",
			"--num-records", records, "--record-size", strconv.Itoa(recordSize), "--throughput", "-1")
		if err != nil {
			return err
		}
		s.record("tools.produce", perGiB(rate))
		for i := 0; i < s.rounds && err == nil; i++ {
			if rate, err = s.tool(ctx, t, `([\d.]+), [\d.]+\s*$`, "consumer-perf-test", "--num-records", records, "--timeout", "60000"); err == nil {
				s.record("tools.consume", perGiB(rate))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.withTopic(ctx, topic{}, func(t topic) error {
		mean, err := s.tool(ctx, t, `Avg latency: ([\d.]+) ms`, "e2e-latency",
			"--num-records", strconv.Itoa(10*s.size), "--producer-acks", "all", "--record-size", strconv.Itoa(recordSize))
		if err == nil {
			s.record("tools.latency", mean)
		}
		return err
	})
}

// tool runs one on t, and returns the number that pattern finds in its output.
func (s *side) tool(ctx context.Context, t topic, pattern, name string, args ...string) (float64, error) {
	cmd, err := testkit.Tool(ctx, name, append(args, "--bootstrap-server", s.cluster.Bootstrap(), "--topic", t.name)...)
	if err != nil {
		return 0, err
	}
	figure, err := figureFrom(cmd, pattern)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return figure, nil
}

// figureFrom runs a command, and returns the number that pattern finds in its output.
func figureFrom(cmd *exec.Cmd, pattern string) (float64, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w\n%s", err, out)
	}
	match := regexp.MustCompile("(?m)" + pattern).FindSubmatch(out)
	if match == nil {
		return 0, fmt.Errorf("it printed no result:\n%s", out)
	}
	figure, err := strconv.ParseFloat(string(match[1]), 64)
	if err == nil && figure == 0 {
		return 0, fmt.Errorf("it measured nothing:\n%s", out)
	}
	return figure, err
}
