package streams

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

type (
	sent          = kmsg.StreamsGroupHeartbeatRequestTopology
	copartitioned = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
)

// joining repartitions topic a, and joins it with topic b in a store.
func joining() *sent {
	return &sent{Subtopologies: []Subtopology{
		{SubtopologyID: "0", SourceTopics: []string{"a"}, RepartitionSinkTopics: []string{"r"}},
		{
			SubtopologyID: "1", SourceTopics: []string{"b"}, RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: "r"}},
			StateChangelogTopics: []kmsg.TopicInfo{{Topic: "c"}},
			CopartitionGroups:    []copartitioned{{SourceTopics: []int16{0}, RepartitionSourceTopics: []int16{0}}},
		},
	}}
}

func configure(t interface{ Fatal(...any) }, topology *sent, topics map[string]int32) *ConfiguredTopology {
	checked, err := NewTopology(topology)
	if err != nil {
		t.Fatal(err)
	}
	return checked.Configure(func(name string) int32 { return topics[name] })
}

func TestInternalTopicsAreSized(t *testing.T) {
	apart := func(s *Subtopology) { s.CopartitionGroups = nil }
	for name, tc := range map[string]struct {
		change func(*Subtopology)
		topics map[string]int32
		want   string
	}{
		"copartitioned":   {nil, map[string]int32{"a": 8, "b": 3}, "r=3 c=3 3: Internal topics are missing: c, r"},
		"like its writer": {apart, map[string]int32{"a": 8, "b": 3}, "r=8 c=8 3: Internal topics are missing: c, r"},
		"as stated": {
			func(s *Subtopology) { apart(s); s.RepartitionSourceTopics[0].NumPartitions = 2 },
			map[string]int32{"a": 8, "b": 3, "c": 3}, "r=2 3: Internal topics are missing: r",
		},
		"in a loop": {
			func(s *Subtopology) { apart(s); s.RepartitionSinkTopics = []string{"r"} },
			map[string]int32{"a": 2, "b": 3, "c": 3}, "r=3 3: Internal topics are missing: r",
		},
		"source as changelog": {func(s *Subtopology) { apart(s); s.StateChangelogTopics[0].Topic = "b" }, map[string]int32{"a": 8, "b": 3, "r": 8}, ""},
		"no source":           {nil, nil, "1: Missing source topics: a, b"},
		"stated otherwise": {
			func(s *Subtopology) { s.RepartitionSourceTopics[0].NumPartitions = 2 },
			map[string]int32{"a": 8, "b": 3}, "2: Following topics do not have the same number of partitions: [{b=3, r=2}]",
		},
		"exists otherwise": {nil, map[string]int32{"a": 8, "b": 3, "c": 4}, "2: Existing topic c has different number of partitions: expected 3, found 4"},
		"too many": {
			func(s *Subtopology) { apart(s); s.RepartitionSourceTopics[0].NumPartitions = 1 << 30 },
			map[string]int32{"a": 1, "b": 1}, "2: The topology has 1073741825 tasks, above the limit of 100000. Use fewer partitions.",
		},
	} {
		topology, got := joining(), ""
		if tc.change != nil {
			tc.change(&topology.Subtopologies[1])
		}
		c := configure(t, topology, tc.topics)
		for _, topic := range c.Missing {
			got += fmt.Sprintf("%s=%d ", topic.Topic, topic.NumPartitions)
		}
		if c.Problem != nil {
			got += fmt.Sprintf("%d: %s", c.Problem.StatusCode, c.Problem.StatusDetail)
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestInvalidTopologiesAreRefused(t *testing.T) {
	for name, change := range map[string]func(*Subtopology){
		"same id":          func(s *Subtopology) { s.SubtopologyID = "0" },
		"long id":          func(s *Subtopology) { s.SubtopologyID = string(make([]byte, 256)) },
		"no source":        func(s *Subtopology) { *s = Subtopology{SubtopologyID: "1"} },
		"read twice":       func(s *Subtopology) { s.SourceTopics[0] = "a" },
		"bad name":         func(s *Subtopology) { s.StateChangelogTopics[0].Topic = "../c" },
		"internal topic":   func(s *Subtopology) { s.StateChangelogTopics[0].Topic = "__transaction_state" },
		"sized changelog":  func(s *Subtopology) { s.StateChangelogTopics[0].NumPartitions = 1 },
		"negative size":    func(s *Subtopology) { s.RepartitionSourceTopics[0].NumPartitions = -1 },
		"never written":    func(s *Subtopology) { s.RepartitionSourceTopics[0].Topic = "other" },
		"index of nothing": func(s *Subtopology) { s.CopartitionGroups[0].SourceTopics[0] = 1 },
		"pattern":          func(s *Subtopology) { s.SourceTopicRegex = []string{".*"} },
	} {
		topology, want := joining(), kerr.StreamsInvalidTopology
		if change(&topology.Subtopologies[1]); name == "pattern" {
			want = kerr.InvalidRequest
		}
		if _, err := NewTopology(topology); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

// spread returns how many active tasks the busiest member has more than the idlest.
func spread(targets []Tasks, counted func(Task) bool) int {
	counts := make([]int, len(targets))
	for i, target := range targets {
		for task, role := range target {
			if role == Active && counted(task) {
				counts[i]++
			}
		}
	}
	return slices.Max(counts) - slices.Min(counts)
}

func TestAssignmentsAreEvenAndSticky(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stateless, stateful := rapid.Int32Range(1, 20).Draw(t, "stateless"), rapid.Int32Range(1, 20).Draw(t, "stateful")
		c := configure(t, joining(), map[string]int32{"a": stateless, "b": stateful, "r": stateful, "c": stateful})
		replicas := Replicas{Standby: rapid.IntRange(0, 2).Draw(t, "standbys"), Warmup: 2}
		var members []Member
		for n, process := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 10).Draw(t, "processes") {
			members = append(members, Member{Process: fmt.Sprint(process), CaughtUp: func(Task) bool { return true }})
			targets, moved := c.Assign(members, replicas), 0
			for i, target := range targets {
				for task, role := range members[i].Previous {
					if role == Active && target[task] != Active {
						moved++
					}
				}
				members[i].Previous = target
			}
			if spread(targets, func(Task) bool { return true }) > 1 || spread(targets, func(t Task) bool { return t.Subtopology == "1" }) > 1 {
				t.Fatalf("uneven: %v", targets)
			}
			// Evening out the stateful tasks can cost each member one stateless task.
			if share := int(stateless+stateful)/(n+1) + 1; moved > share+n {
				t.Fatalf("%d tasks moved for a member whose share is %d", moved, share)
			}
			for i, again := range c.Assign(members, replicas) {
				if !slices.EqualFunc(again.List(Active), targets[i].List(Active), func(a, b kmsg.TaskIDs) bool { return fmt.Sprint(a) == fmt.Sprint(b) }) {
					t.Fatalf("nothing changed, yet %v became %v", targets[i], again)
				}
			}
		}
	})
}

func TestATaskGoesToTheProcessThatHasItsStateOnDisk(t *testing.T) {
	c := configure(t, joining(), map[string]int32{"a": 1, "b": 2, "r": 2, "c": 2})
	first, second := Task{"1", 0}, Task{"1", 1}
	targets := c.Assign([]Member{
		{Process: "p", Offsets: map[Task]int64{first: 1, second: 9}}, {Process: "q", Offsets: map[Task]int64{first: 9}},
	}, Replicas{Warmup: 2})
	if targets[0][second] != Active || !maps.Equal(targets[1], Tasks{first: Active}) {
		t.Errorf("got %v", targets)
	}
}
