package scenarios

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// setOnBrokers sets a dynamic key of these brokers, or with none of the cluster. An empty value deletes it.
func (s *scenario) setOnBrokers(key, value string, brokers ...int32) {
	s.t.Helper()
	change := kadm.AlterConfig{Name: key, Value: &value}
	if value == "" {
		change = kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key}
	}
	testkit.Eventually(s.t, func() error {
		results, err := s.admin.AlterBrokerConfigs(s.ctx, []kadm.AlterConfig{change}, brokers...)
		if err != nil {
			return err
		}
		return results[0].Err
	})
}

// Only a move that is known to be automatic is taken back, so this shows that both stores keep the mark.
func TestAnAutomaticMoveOutlivesItsController(t *testing.T) {
	const rate = "tidemark.auto.replica.rebalance.rate"
	s := begin(t, tidemarktest.Config{Brokers: 4, Settings: map[string]string{
		"tidemark.auto.replica.rebalance.enable": "true", rate: "1", "leader.imbalance.check.interval.seconds": "1",
	}})
	original := s.spread(1, "orders", 1)[0].Replicas
	leaving, spare := original[2], 1+2+3+4-original[0]-original[1]-original[2]
	awaitReplicas := func(want ...int32) {
		t.Helper()
		testkit.Eventually(t, func() error {
			return differs("replicas", slices.Sorted(slices.Values(s.describe(spare, "orders")[0].Replicas)), slices.Sorted(slices.Values(want))...)
		})
	}
	s.awaitWhole(original[0], "orders", 1)
	// At one byte a second, a copy gets no further than its first batch.
	for _, value := range numbered("before", 20) {
		s.put(original[0], "orders", -1, value)
	}
	s.setOnBrokers("cordoned.log.dirs", "*", leaving)
	awaitReplicas(1, 2, 3, 4)

	controller := s.Controller()
	s.Stop(controller)
	s.Restart(controller)
	awaitReplicas(1, 2, 3, 4)
	s.setOnBrokers("cordoned.log.dirs", "*", spare)
	awaitReplicas(original...)

	s.setOnBrokers(rate, "100000000")
	s.setOnBrokers("cordoned.log.dirs", "", spare)
	awaitReplicas(original[0], original[1], spare)
	s.expect("orders", numbered("before", 20)...)
}
