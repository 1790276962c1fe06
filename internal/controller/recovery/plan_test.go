package recovery

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func plan(t *testing.T, sources ...Source) *Plan {
	t.Helper()
	p, err := NewPlan(sources)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range sources {
		diverged := s.Kind == Broker && slices.Contains(p.Diverged, s.Node)
		if got := p.Image.RelationTo(s.Image.Version()); got == metadata.Lacks || s.Kind == Broker && diverged != (got == metadata.Overrides) {
			t.Errorf("the new metadata has relation %d to that of %v", got, s)
		}
		if s.Image.RelationTo(p.Image.Version()) != metadata.Lacks || p.Image.NextProducerID <= s.Image.NextProducerID {
			t.Errorf("%v is not left behind", s)
		}
	}
	return p
}

func TestTheBestSurvivorIsTheLatestOfTheBrokersHistory(t *testing.T) {
	backup := after(founded(), topic("old", 1, 1)...)
	latest := after(backup, topic("new", 2, 1)...)
	unseen := after(latest, topic("unseen", 3, 1)...)
	restored := after(newTerm(newTerm(backup, 8), 9), &metadata.ProducerIDsRecord{Next: 1 << 40})
	brokers := []Source{{Broker, 1, backup}, {Broker, 2, latest}, {Broker, 3, metadata.Empty()}}
	for want, controller := range map[string]*metadata.Image{"broker 2 2 [new]": restored, "controller 9 3 []": unseen, "broker 2 2 [new old]": metadata.Empty()} {
		p := plan(t, append(brokers, Source{Controller, 9, controller})...)
		if got := fmt.Sprint(p.Base, " ", p.Image.NumTopics(), " ", p.Regained); got != want || len(p.Diverged) > 0 {
			t.Errorf("got %s, want %s; diverged: %v", got, want, p.Diverged)
		}
	}
}

func TestTwoHistoriesAreMerged(t *testing.T) {
	backup := after(founded(), slices.Concat(topic("old", 1, 1), topic("deleted", 2, 1))...)
	most := after(backup, slices.Concat(backup.RemoveTopic([16]byte{2}), topic("twice", 3, 1))...)
	grown := topic("old", 1, 2)
	grown[1].(*metadata.PartitionRecord).LeaderEpoch = 5000
	other := after(newTerm(backup, 9), slices.Concat(grown, topic("twice", 4, 1), topic("other", 5, 1))...)

	p := plan(t, Source{Broker, 1, most}, Source{Broker, 2, most}, Source{Broker, 3, other})
	if got := fmt.Sprint(p.Diverged, p.Displaced, p.Regained); got != "[3] [twice] [old other twice]" {
		t.Errorf("diverged, displaced and regained are %s", got)
	}
	old := p.Image.Topic("old")
	if shared := old.Partition(0); shared.LeaderEpoch <= 5000 || shared.Leader != metadata.NoBroker || !slices.Equal(shared.ISR, []int32{2, 1}) {
		t.Errorf("a partition of both histories is %+v", shared)
	}
	if own := old.Partition(1); own == nil || own.Leader != 3 {
		t.Errorf("a partition of the other history is %+v", own)
	}
}

func TestNoPlanIsMadeFromNothingOrFromTwoClusters(t *testing.T) {
	stranger := after(founded(), &metadata.ClusterRecord{ID: "d"})
	for want, sources := range map[string][]Source{
		"no metadata was found":             {{Controller, 1, metadata.Empty()}},
		"controller 9 belongs to cluster d": {{Broker, 1, newTerm(founded(), 2)}, {Controller, 9, stranger}},
	} {
		if _, err := NewPlan(sources); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
