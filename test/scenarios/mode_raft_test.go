//go:build !zookeeper

package scenarios

import (
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

// withController fits a scenario's cluster to the controller under test. Raft
// needs no change.
func withController(_ *testing.T, config tidemarktest.Config) tidemarktest.Config { return config }

// controllerProperties does the same for a cluster of real processes.
func controllerProperties(*testing.T) map[string]string { return nil }
