package status

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// MemberTasks is what a member of a streams group runs. A task is named subtopology_partition.
type MemberTasks struct {
	Process string   `json:"processId"`
	Active  []string `json:"activeTasks"`
	Standby []string `json:"standbyTasks"`
	Warmup  []string `json:"warmupTasks"`
}

// TasksOf returns a member's tasks, and by topic the partitions that its active ones read.
// A task's topics may differ in size, so some of those partitions may not exist.
func TasksOf(topology *kmsg.StreamsGroupDescribeResponseGroupTopology, m kmsg.StreamsGroupDescribeResponseGroupMember) (*MemberTasks, map[string][]int32) {
	read, tasks := map[string][]int32{}, m.Assignment
	inputs := inputsOf(topology)
	for _, ids := range tasks.ActiveTasks {
		for _, topic := range inputs[ids.SubtopologyID] {
			read[topic] = append(read[topic], ids.Partitions...)
		}
	}
	return &MemberTasks{m.ProcessID, taskNames(tasks.ActiveTasks), taskNames(tasks.StandbyTasks), taskNames(tasks.WarmupTasks)}, read
}

// inputsOf returns the topics that each subtopology reads.
func inputsOf(topology *kmsg.StreamsGroupDescribeResponseGroupTopology) map[string][]string {
	if topology == nil {
		return nil
	}
	inputs := map[string][]string{}
	for _, s := range topology.Subtopologies {
		inputs[s.SubtopologyID] = slices.Clone(s.SourceTopics)
		for _, topic := range s.RepartitionSourceTopics {
			inputs[s.SubtopologyID] = append(inputs[s.SubtopologyID], topic.Topic)
		}
	}
	return inputs
}

func taskNames(tasks []kmsg.TaskIDs) []string {
	names := []string{}
	for _, ids := range tasks {
		for _, partition := range ids.Partitions {
			names = append(names, fmt.Sprintf("%s_%d", ids.SubtopologyID, partition))
		}
	}
	return names
}
