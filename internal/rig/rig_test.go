//go:build interop

package rig

import (
	"strings"
	"testing"
)

func TestKafkaRunsAndAnswersItsTools(t *testing.T) {
	kafka, err := Kafka(t.Context())
	Check(t, err)
	c := StartProgram(t, kafka, Options{Nodes: 1})
	if out := c.RunTool(t, "topics", "--create", "--topic", "a").OK(t); !strings.Contains(out, "Created topic a.") {
		t.Errorf("got %q", out)
	}
	Check(t, c.AwaitInSync(Context(t)))
	n := c.Node(1)
	if u, err := n.Usage(); err != nil || u.CPU == 0 || u.Resident < 50<<20 || u.PeakResident < u.Resident {
		t.Errorf("got %+v, %v", u, err)
	}
	Check(t, n.Stop(Context(t)))
	if n.Running() || n.Freeze() == nil {
		t.Error("a stopped node still has a process")
	}
}
