package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/backup"
)

func TestRestoredDefaultsDeleteNothingOfTheTargetsOwnTopics(t *testing.T) {
	for name, want := range map[string]int{"orders": 3, "own": 1} {
		p := &Plan{Topics: []*Topic{{Name: "orders", State: Unfinished}}}
		p.opts.View = &cluster.View{Topics: []*cluster.Topic{{Name: "__consumer_offsets", Internal: true}, {Name: name}}}
		settings := map[string]*string{"log.retention.ms": new("1000"), "log.cleanup.policy": new("compact"), "num.partitions": new("3")}
		p.spareOwnTopics(ops.Resource{Type: kmsg.ConfigResourceTypeBroker}, settings)
		if len(settings) != want || settings["num.partitions"] == nil || len(p.Notes) != 3-want {
			t.Errorf("a target with the topic %s is given %v, and told %q", name, slices.Sorted(maps.Keys(settings)), p.Notes)
		}
	}
}

func TestPartitionThatWasReadAndIsNotInTheBucketIsNamed(t *testing.T) {
	p := new(Plan)
	p.noteMissing(&Topic{ends: []int64{5, 0, 0}, commits: []backup.Commit{{Partition: 0, Offset: 9}, {Partition: 1}, {Partition: 2, Offset: 3}, {Partition: 2, Offset: 4}}})
	if len(p.Notes) != 1 || !strings.Contains(p.Notes[0], "partitions [2]") {
		t.Errorf("the notes are %q", p.Notes)
	}
}

func TestTopicWhoseUploadsWereTurnedOffIsNamed(t *testing.T) {
	p, uploaded := new(Plan), time.Now()
	p.noteStopped(&Topic{LastUpload: uploaded, source: backup.Topic{Name: "idle"}})
	p.noteStopped(&Topic{LeftOut: true, source: backup.Topic{Name: "never"}})
	p.noteStopped(&Topic{LastUpload: uploaded, LeftOut: true, source: backup.Topic{Name: "off"}})
	p.noteStopped(&Topic{LastUpload: uploaded, source: backup.Topic{Name: "frozen", Configs: map[string]string{copyDisableKey: "true"}}})
	if len(p.Notes) != 2 || !strings.Contains(p.Notes[0], "of off were") || !strings.Contains(p.Notes[1], "of frozen were") {
		t.Errorf("the notes are %q", p.Notes)
	}
}

func TestATopicThatCanNeverBeFinishedEndsTheRunAtOnce(t *testing.T) {
	p, polls := &Plan{Topics: []*Topic{{Name: "table", Partitions: 2, State: Unfinished}}}, 0
	p.opts.Leaders = func(context.Context) []status.Replica {
		polls++
		return []status.Replica{{Topic: "table", Partition: 1, Remote: &status.Remote{RestoreFailed: true, Problem: "its source has changed"}}}
	}
	err := p.await(t.Context(), func(Progress) {})
	if fmt.Sprint(err) != "table-1 cannot be finished: its source has changed" || polls != 1 || p.Topics[0].State != Unfinished {
		t.Errorf("after %d polls the topic is %s, with the error %v", polls, p.Topics[0].State, err)
	}
}
