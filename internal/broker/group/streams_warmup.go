package group

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
	"github.com/tidemark-log/tidemark/internal/config"
)

// maxReported bounds the offsets that a group keeps of tasks that their reporters do not
// hold. Each thread reports all the state on its process's disk.
const maxReported = 4 * streams.MaxTasks

// taskOffsets is a member's last report on its tasks' state, as sums over their changelogs.
type taskOffsets struct {
	offsets, endOffsets map[streams.Task]int64
	silent              bool      // its version of the heartbeat is too old to report a lag
	warmingSince        time.Time // when its assignment last changed
}

// caughtUp reports that the member need not warm a task up any longer. That includes
// a member that does not tell, or the task would never move.
func (mem *streamsMember) caughtUp(task streams.Task, now time.Time, settings *config.Group) bool {
	offset, started := mem.offsets[task]
	if end, known := mem.endOffsets[task]; started && known {
		return end-offset <= settings.Streams.AcceptableRecoveryLag
	}
	return mem.silent || mem.assigned[task] == streams.Warmup && now.Sub(mem.warmingSince) > 2*settings.Streams.TaskOffsetInterval
}

// warmedUp returns a task that the member is ready to take over, if there is one.
func (s *streamsGroup) warmedUp(mem *streamsMember) (streams.Task, bool) {
	settings := s.settings()
	for task, role := range mem.target {
		if role == streams.Warmup && mem.caughtUp(task, s.m.now, settings) {
			return task, true
		}
	}
	return streams.Task{}, false
}

// takeReport keeps the offsets in a heartbeat. Null means unchanged.
func (s *streamsGroup) takeReport(mem *streamsMember, req *streamsRequest) {
	mem.silent = req.Version == 0
	if req.TaskOffsets != nil {
		mem.offsets = s.readReport(mem, req.TaskOffsets, len(mem.offsets))
	}
	if req.TaskEndOffsets != nil {
		mem.endOffsets = s.readReport(mem, req.TaskEndOffsets, len(mem.endOffsets))
	}
}

func (s *streamsGroup) readReport(mem *streamsMember, report []kmsg.TaskOffset, replaced int) map[streams.Task]int64 {
	s.reported -= replaced
	offsets := map[streams.Task]int64{}
	for _, o := range report {
		i, exists := s.topology.Index(o.SubtopologyID)
		if !exists || o.Offset < 0 || o.Offset == math.MaxInt64 { // which stands for unknown
			continue
		}
		task := streams.Task{Subtopology: s.topology.Subtopologies[i].SubtopologyID, Partition: o.Partition}
		if mem.assigned[task] != 0 || s.reported+len(offsets) < maxReported {
			offsets[task] = o.Offset
		}
	}
	s.reported += len(offsets)
	return offsets
}
