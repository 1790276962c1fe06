// Package planfile reads the files that Kafka's tools take: JSON plans of
// reassignments and elections, and CSV lists of offsets. A file is taken whole
// or not at all, and an error names its line. The package holds no state.
package planfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Partition is one entry of a plan.
type Partition struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Replicas  []int32  `json:"replicas"`
	LogDirs   []string `json:"log_dirs,omitempty"` // one for each replica; AnyDir leaves the choice to the broker
	Line      int      `json:"-"`
}

// AnyDir is the entry of LogDirs that asks for no directory.
const AnyDir = "any"

// Plan is the JSON form of a reassignment.
type Plan struct {
	Version    int         `json:"version"`
	Partitions []Partition `json:"partitions"`
}

// entry has pointers, because a missing or null number must not read as 0.
type entry struct {
	Topic     string   `json:"topic"`
	Partition *int32   `json:"partition"`
	Replicas  []*int32 `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
}

// ReadReassignment reads {"version":1,"partitions":[{"topic","partition","replicas","log_dirs"}]}.
func ReadReassignment(path string) ([]Partition, error) { return readPartitions(path, checkReplicas) }

// ReadElection reads {"partitions":[{"topic","partition"}]}. A reassignment's
// plan will do too.
func ReadElection(path string) ([]Partition, error) {
	return readPartitions(path, func(entry, *Partition) error { return nil })
}

// ReadTopics reads {"version":1,"topics":[{"topic"}]}.
func ReadTopics(path string) ([]string, error) {
	var topics []string
	err := readList(path, "topics", func(e entry, _ int) error {
		if e.Topic == "" {
			return errors.New(`this entry has no "topic"`)
		}
		topics = append(topics, strings.TrimSpace(e.Topic))
		return nil
	})
	slices.Sort(topics)
	return slices.Compact(topics), err
}

func readPartitions(path string, complete func(entry, *Partition) error) ([]Partition, error) {
	var partitions []Partition
	seen := make(map[string]int)
	err := readList(path, "partitions", func(e entry, line int) error {
		if e.Topic == "" || e.Partition == nil {
			return errors.New(`this entry needs a "topic" and a "partition"`)
		}
		p := Partition{Topic: strings.TrimSpace(e.Topic), Partition: *e.Partition, Line: line}
		name := fmt.Sprintf("%s-%d", p.Topic, p.Partition)
		if earlier, ok := seen[name]; ok {
			return fmt.Errorf("%s is also on line %d: keep one of the two", name, earlier)
		}
		seen[name] = line
		if err := complete(e, &p); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		partitions = append(partitions, p)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return partitions, nil
}

func checkReplicas(e entry, p *Partition) error {
	if len(e.Replicas) == 0 || slices.Contains(e.Replicas, nil) {
		return errors.New(`list its brokers, as in "replicas":[1,2,3]`)
	}
	for _, id := range e.Replicas {
		if slices.Contains(p.Replicas, *id) {
			return fmt.Errorf(`"replicas" names broker %d twice: each copy needs a broker of its own`, *id)
		}
		p.Replicas = append(p.Replicas, *id)
	}
	if len(e.LogDirs) > 0 && len(e.LogDirs) != len(e.Replicas) {
		return fmt.Errorf(`"log_dirs" has %d entries for %d replicas: give one for each, or leave it out`, len(e.LogDirs), len(e.Replicas))
	}
	p.LogDirs = e.LogDirs
	return nil
}
