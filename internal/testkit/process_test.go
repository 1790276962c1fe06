//go:build interop

package testkit

import "testing"

func TestANodeIsMeasuredUntilItStops(t *testing.T) {
	n := Start(t, Options{Nodes: 1}).Node(1)
	if u, err := n.Usage(); err != nil || u.CPU == 0 || u.Resident < 1<<20 || u.PeakResident < u.Resident || u.OpenFiles == 0 {
		t.Errorf("got %+v, %v", u, err)
	}
	Check(t, n.Stop(Context(t)))
	if n.Running() || n.Freeze() == nil {
		t.Error("a stopped node still has a process")
	}
}
