package sim

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// votersBy returns the directory of each voter, and the observers, as a broker tells them.
func (s scenario) votersBy(broker int32) (voters map[int32][16]byte, observers []int32) {
	quorum, err := s.describeQuorum(broker)
	s.check(err)
	voters = map[int32][16]byte{}
	for _, v := range quorum.CurrentVoters {
		voters[v.ReplicaID] = v.ReplicaDirectoryID
	}
	for _, o := range quorum.Observers {
		observers = append(observers, o.ReplicaID)
	}
	return voters, observers
}

func (s scenario) addVoter(id int32, listener string) error {
	return codeOf(ask[*kmsg.AddRaftVoterResponse](s.client, 4, 0, &kmsg.AddRaftVoterRequest{
		TimeoutMillis: millis(serverTimeout), VoterID: id,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: listener, Host: hostOf(id), Port: 9093}},
	}))
}

func (s scenario) removeVoter(id int32, clusterID *string) error {
	return codeOf(ask[*kmsg.RemoveRaftVoterResponse](s.client, 4, 0, &kmsg.RemoveRaftVoterRequest{VoterID: id, ClusterID: clusterID}))
}

func (s scenario) wantCode(err error, code *kerr.Error) {
	s.t.Helper()
	s.want(errors.Is(err, code), "got %v, want %s", err, code.Message)
}

func separateRoles() plan {
	p := statedPlan()
	p.controllers, p.brokers = []int32{1, 2, 3}, []int32{4, 5}
	return p
}

func TestVotersAreRemovedAndAddedThroughABroker(t *testing.T) {
	runScenario(t, separateRoles(), func(s scenario) {
		voters, observers := s.votersBy(4)
		s.want(len(voters) == 3 && slices.Equal(observers, []int32{4, 5}), "voters %v, observers %v", voters, observers)
		s.wantCode(s.addVoter(2, "CONTROLLER"), kerr.DuplicateVoter)
		s.wantCode(s.addVoter(7, "CONTROLLER"), kerr.InvalidRequest) // It is not running.
		s.wantCode(s.removeVoter(7, nil), kerr.VoterNotFound)
		s.wantCode(s.removeVoter(2, new("another")), kerr.InconsistentClusterID)

		active := s.image().ControllerID
		s.check(s.removeVoter(active, nil))
		voters, _ = s.votersBy(5)
		s.want(len(voters) == 2 && voters[active] == [16]byte{}, "without %d, the voters are %v", active, voters)
		s.newTopic("t", 4, 5).write(1)
		s.wantCode(s.addVoter(active, "OTHER"), kerr.InvalidRequest)
		s.check(s.addVoter(active, "CONTROLLER"))
		voters, _ = s.votersBy(5)
		s.want(len(voters) == 3, "with %d again, the voters are %v", active, voters)
	})
}

func TestWipedVoterReturnsUnderANewDirectory(t *testing.T) {
	runScenario(t, separateRoles(), func(s scenario) {
		before, _ := s.votersBy(4)
		m := s.machine(s.image().ControllerID)
		m.destroy(m.disk.Wipe)
		s.want(s.recover(), "%s did not rejoin", m.host)
		after, _ := s.votersBy(4)
		for id := range before {
			s.want(len(after) == 3 && (after[id] != before[id]) == (id == m.id), "after wiping %d, voters %v became %v", m.id, before, after)
		}
	})
}

func TestDescribeQuorumAnswersWithoutAMajority(t *testing.T) {
	runScenario(t, separateRoles(), func(s scenario) {
		s.wantCode(codeOf(ask[*kmsg.DescribeQuorumResponse](s.client, 4, 2, &kmsg.DescribeQuorumRequest{})), kerr.UnknownTopicOrPartition)
		s.machine(1).kill()
		s.machine(2).kill()
		time.Sleep(5 * time.Second)
		quorum, err := s.describeQuorum(4)
		s.wantCode(err, kerr.BrokerNotAvailable)
		s.want(quorum.LeaderID == -1 && len(quorum.CurrentVoters) == 3, "the quorum is %+v", quorum)
	})
}
