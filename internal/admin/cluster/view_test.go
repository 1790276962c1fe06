package cluster

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestABrokerIsDownIfItIsFencedOrDoesNotAnswer(t *testing.T) {
	for _, tc := range []struct {
		name     string
		broker   status.Broker
		answered bool
		state    BrokerState
		down     bool
	}{
		{"running", status.Broker{Address: "b:1"}, true, Up, false},
		{"in controlled shutdown", status.Broker{Address: "b:1", ShuttingDown: true}, true, Stopping, false},
		{"cannot be asked", status.Broker{}, false, Up, false},
		{"frozen", status.Broker{Address: "b:1"}, false, Silent, true},
		{"starting", status.Broker{Address: "b:1", Fenced: true}, true, Fenced, true},
		{"dead", status.Broker{Address: "b:1", Fenced: true}, false, Stopped, true},
	} {
		answers := map[int32]status.Node{}
		if tc.answered {
			answers[0] = status.Node{}
		}
		v := FromStatus(status.Node{Brokers: []status.Broker{tc.broker}, Quorum: new(status.Quorum)}, answers)
		topic, p := &Topic{MinISR: 1}, &Partition{Replicas: IDs{0}, ISR: IDs{0}}
		if got := v.Condition(topic, p); v.Broker(0).State != tc.state || v.Down(0) != tc.down || (got == Offline) != tc.down {
			t.Errorf("%s: the broker is %s, and its partition %s", tc.name, v.Broker(0).State, got)
		}
	}
}
