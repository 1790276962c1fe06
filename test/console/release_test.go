package console

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// A release of cluster level 1 asks with an offset alone, and answers with a page that also has a "next".
func TestRecordsOfAnotherReleaseAreAnErrorAndNotAnEmptyPage(t *testing.T) {
	t.Parallel()
	if _, err := status.ParseBatches([]byte(`{"records":[{"offset":0}],"start":0,"end":1,"from":0,"next":1}`)); !errors.Is(err, status.ErrOtherRelease) {
		t.Errorf("its answer gave %v", err)
	}
	peer := wire.NewPeer(wire.Dialer{Network: wire.TCP()}, tidemarktest.Start(t, tidemarktest.Config{Brokers: 1}).Addrs()[0])
	defer peer.Close()
	err := wire.CallJSON(testkit.Context(t), peer, apikey.InspectRecords, status.PartitionOffset{Offset: -1}, nil)
	if err == nil || !strings.Contains(err.Error(), "another release") {
		t.Errorf("its request gave %v", err)
	}
}
