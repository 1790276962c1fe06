package streams

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Role is what a member does with a task. The zero value is nothing.
type Role int8

// The roles, in the order that the protocol lists them.
const (
	Active  Role = iota + 1 // it processes the task's records
	Standby                 // it keeps a copy of the task's state
	Warmup                  // it builds a copy, in order to take the task over
)

// Tasks is a member's tasks.
type Tasks map[Task]Role

// TasksOf reads the protocol's three lists. A task that is listed as active is active.
func TasksOf(active, standby, warmup []kmsg.TaskIDs) Tasks {
	tasks := Tasks{}
	tasks.add(warmup, Warmup)
	tasks.add(standby, Standby)
	tasks.add(active, Active)
	return tasks
}

func (ts Tasks) add(list []kmsg.TaskIDs, role Role) {
	for _, ids := range list {
		for _, partition := range ids.Partitions {
			ts[Task{ids.SubtopologyID, partition}] = role
		}
	}
}

// List returns the tasks in any of the roles, in order. It is never nil.
func (ts Tasks) List(roles ...Role) []kmsg.TaskIDs {
	var tasks []Task
	for task, role := range ts {
		if slices.Contains(roles, role) {
			tasks = append(tasks, task)
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(cmp.Compare(a.Subtopology, b.Subtopology), cmp.Compare(a.Partition, b.Partition))
	})
	list := []kmsg.TaskIDs{}
	for i, task := range tasks {
		if i == 0 || tasks[i-1].Subtopology != task.Subtopology {
			list = append(list, kmsg.TaskIDs{SubtopologyID: task.Subtopology})
		}
		last := &list[len(list)-1]
		last.Partitions = append(last.Partitions, task.Partition)
	}
	return list
}

// Covers reports that a member with these tasks may use one in a role.
func (ts Tasks) Covers(task Task, role Role) bool {
	return ts[task] == Active || ts[task] != 0 && role != Active
}
