package node

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestABrokerIsReadyWhileItIsInSync(t *testing.T) {
	both, other := []int32{1, 2}, []int32{2}
	behind := metadata.Partition{Replicas: both, ISR: other, Leader: 2}
	inSync := metadata.Partition{Replicas: both, ISR: both, Leader: 2}
	for name, tc := range map[string]struct {
		history []metadata.Partition // with a probe after each
		ready   bool
	}{
		"behind":               {[]metadata.Partition{behind, behind}, false},
		"caught up":            {[]metadata.Partition{behind, inSync}, true},
		"behind again":         {[]metadata.Partition{inSync, behind}, false},
		"its leader came late": {[]metadata.Partition{{Replicas: both, ELR: other, Leader: metadata.NoBroker}, behind}, false},
		"its peers are down":   {[]metadata.Partition{{Replicas: both, ELR: other, Leader: metadata.NoBroker}}, true},
		"its disk has failed":  {[]metadata.Partition{{Replicas: both, ISR: other, Leader: 2, Offline: []int32{1}}}, false},
		"a move adds it":       {[]metadata.Partition{{Replicas: both, ISR: other, Leader: 2, Adding: []int32{1}}}, true},
		"it has no replica":    {[]metadata.Partition{{Replicas: other, ISR: other, Leader: 2}}, true},
	} {
		n := &Node{opts: Options{Config: &config.Node{ID: 1, Broker: true}}, life: t.Context(), ready: make(chan struct{})}
		n.api.Image = n.image.Load
		close(n.ready)
		var err error
		for _, p := range tc.history {
			image, _ := metadata.Empty().Apply([]metadata.Record{
				&metadata.ClusterRecord{ID: "c"}, &metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: 1}}},
				&metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: 2}}},
				&metadata.TopicRecord{Name: "t"}, &metadata.PartitionRecord{Partition: p},
			})
			n.image.Store(image)
			err = n.readiness()
		}
		if (err == nil) != tc.ready {
			t.Errorf("%s: the probe got %v", name, err)
		}
	}
}

func TestSomeBrokerStaysReadyWhenAllFallBehind(t *testing.T) {
	var records []metadata.Record
	for i, name := range []string{"a", "b"} {
		id, topic := int32(i+1), [16]byte{byte(i + 1)}
		records = append(records,
			&metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: id}}},
			&metadata.TopicRecord{Name: name, ID: topic},
			&metadata.PartitionRecord{PartitionID: metadata.PartitionID{TopicID: topic}, Partition: metadata.Partition{Replicas: []int32{1, 2}, ISR: []int32{id}, Leader: id}})
	}
	image, _ := metadata.Empty().Apply(records)
	for _, restarted := range []bool{false, true} {
		if err := brokerReadiness(image, 1, restarted); (err != nil) != restarted {
			t.Errorf("restarted %v: the probe got %v", restarted, err)
		}
	}
}

func TestAControllerIsReadyOnceItCanVote(t *testing.T) {
	for name, tc := range map[string]struct {
		view  status.Quorum
		ready bool
	}{
		"cut off": {status.Quorum{Node: 1, Leader: metadata.NoBroker, Controllers: []status.Member{{ID: 1}}}, false},
		"learner": {status.Quorum{Node: 1, Leader: 2, Controllers: []status.Member{{ID: 1, Learner: true}, {ID: 2}}}, false},
		"voter":   {status.Quorum{Node: 1, Leader: 2, Controllers: []status.Member{{ID: 1}, {ID: 2}, {ID: 3, Learner: true}}}, true},
		"wiped":   {status.Quorum{Node: 1, Leader: 2, Controllers: []status.Member{{ID: 1, End: -1}, {ID: 2}}}, false},
	} {
		if err := voterReadiness(tc.view); (err == nil) != tc.ready {
			t.Errorf("%s: the probe got %v", name, err)
		}
	}
}
