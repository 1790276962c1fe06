package main

import (
	"context"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func sample() results {
	run := results{Sides: map[string]figures{
		ourSide: {
			"write16k.time": 8, "write16k.cpu": 12.5, "floor.16k": 5, "start.time": 1.5, "read.time": 1, "read.cpu": 2, "rolling.pause": 120,
			"busy.alone": 4, "busy.crowded": 5, "small.write": 2, "large.write": 19, "bare-few.time": 10, "bare-many.time": 13,
			"few-segments.memory": 40, "many-segments.memory": 42,
		},
		theirSide: {"write16k.time": 28, "write16k.cpu": 35, "start.time": 30, "read.cpu": 1},
	}}
	return run.over(results{Sides: map[string]figures{theirSide: {"write16k.time": 1, "memory.peak": 1200}}})
}

func TestTablesJudgeRatiosAndLimits(t *testing.T) {
	got := sample().markdown()
	for line := range strings.Lines(`| Neither syncs, 16 KiB: time per GiB | 8.00 s | 28.0 s | 3.50× | 3.3× | met |
| Neither syncs, 16 KiB: broker CPU per GiB | 12.5 s | 35.0 s | 2.80× | 4× | missed |
| Reading a backlog: time per GiB | 1.00 s | - |  | 1× |  |
| Reading a backlog: broker CPU per GiB | 2.00 s | 1.00 s | 0.500× | 1.2× | missed; Kafka wins |
| Memory per node: peak | - | 1200 MiB |  | 10× |  |
| Launch to first acknowledged write | 1.50 s | 30.0 s | 20.0× | 15×, ≤ 1 s | missed |
| Rolling restart with no failed write: longest pause | 120 ms | - |  | ≤ 250 ms | met |
| In 16 KiB pieces | 5.00 s | 2.50× that | 7.00× that |
| One busy partition, alone and among those: time per GiB | 4.00 s | 5.00 s | 1.25× | ≤ 1.1× | missed |
| Data on one node: time to write and sync | 2.00 s | 19.0 s | 9.50× | ≤ 10× | met |
| Connections: the same to servers that only answer | 10.0 s | 13.0 s | 1.30× |  |  |
| Measure | 1× | 100× | Growth | Target | Result |
| Segments in the bucket: memory after a restart | 40.0 MiB | 42.0 MiB | 1.05× | ≤ 1.1× | met |
- Pause after a node freezes: median
`) {
		if !strings.Contains(got, line) {
			t.Errorf("no line %q in\n%s", line, got)
		}
	}
}

func TestAnEarlierCommitHasNoTargets(t *testing.T) {
	r := sample()
	r.Against = "HEAD~1"
	want := "| Measure | Tidemark | HEAD~1 | Ratio |\n|---|--:|--:|--:|\n| Neither syncs, 16 KiB: time per GiB | 8.00 s | 28.0 s | 3.50× |\n"
	if got := r.comparison().markdown(); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestChartDrawsEachRatio(t *testing.T) {
	var svg struct {
		Rects []struct {
			Class string `xml:"class,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal(sample().chart(), &svg); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(svg.Rects); got != "[{page} {met} {missed} {missed} {missed}]" {
		t.Errorf("got %s", got)
	}
}

func TestASideThatStillGainsGetsMoreRounds(t *testing.T) {
	for _, tc := range []struct {
		rounds    []float64
		improving bool
	}{
		{[]float64{48, 32, 31}, false},
		{[]float64{48, 32, 28, 27}, false},
		{[]float64{48, 32, 28, 24, 20}, true},
	} {
		s, taken := &side{settings: &settings{rounds: 3}, figures: figures{}}, 0
		err := s.runRow(t.Context(), row{warm: true, run: func(s *side, _ context.Context) error {
			s.record("time", tc.rounds[taken])
			taken++
			return nil
		}})
		if err != nil || taken != len(tc.rounds) || s.improving != tc.improving || s.figures["time"] != slices.Min(tc.rounds) {
			t.Errorf("%v: %d rounds gave %v, gaining %v, %v", tc.rounds, taken, s.figures, s.improving, err)
		}
	}
}

func TestKafkaComesLastWhereNoTargetNeedsIt(t *testing.T) {
	turns, err := schedule("rolling,floor,kill,growth-volume", "tidemark,kafka")
	var got []string
	for _, turn := range turns {
		for _, r := range turn.rows {
			got = append(got, turn.side+" "+r.name)
		}
	}
	want := []string{"tidemark floor", "tidemark kill", "kafka kill", "tidemark rolling", "tidemark growth-volume", "kafka rolling"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := schedule("writes", "kafka"); err == nil {
		t.Error("an unknown row was accepted")
	}
}
