//go:build zookeeper

package scenarios

import (
	"cmp"
	"maps"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// ensemble serves all the scenarios, each in a chroot of its own.
var ensemble *testkit.ZooKeeper

func TestMain(m *testing.M) { testkit.MainWithZooKeeper(m, &ensemble, testkit.Options{}) }

// withController fits a scenario's cluster to the controller under test. A scenario
// that lets a broker be silent for long needs ZooKeeper to allow that too.
func withController(t *testing.T, config tidemarktest.Config) tidemarktest.Config {
	settings := controllerProperties(t)
	const timeout = "zookeeper.session.timeout.ms"
	settings[timeout] = cmp.Or(config.Settings["broker.session.timeout.ms"], settings[timeout])
	maps.Copy(settings, config.Settings)
	config.Settings = settings
	return config
}

// controllerProperties does the same for a cluster of real processes.
func controllerProperties(*testing.T) map[string]string {
	return map[string]string{
		"zookeeper.connect": ensemble.Connect(), "zookeeper.session.timeout.ms": "6000", "zookeeper.connection.timeout.ms": "60000",
	}
}
