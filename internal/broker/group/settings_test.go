package group

import "testing"

func TestAHeartbeatDoesNotParseTheGroupsSettingsAgain(t *testing.T) {
	allocations := func(overrides map[string]string) float64 {
		f := newStreamsFixture(t, 2)
		f.overrides = overrides
		c := f.thread("1", "p")
		f.settleThreads(c)
		return testing.AllocsPerRun(100, func() { f.want(c.beat(), nil) })
	}
	if plain, set := allocations(nil), allocations(map[string]string{"streams.num.standby.replicas": "1"}); set > 2*plain {
		t.Errorf("a heartbeat allocates %v times, and %v in a group with settings", plain, set)
	}
}
