package mirror_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

const copying = "copying:0:elsewhere"

func batchAt(offset int64, value string) []byte {
	var w batch.Builder
	w.Add(batch.Record{Value: []byte(value)})
	b := w.Build()
	b.SetBaseOffset(offset)
	return b
}

// importTo sends an import to the leader, until it gets an answer that is final.
func (c *cluster) importTo(in apikey.ImportPartition) (at apikey.ImportPosition) {
	testkit.Eventually(c.t, func() error {
		leader := wire.NewPeer(wire.Dialer{Network: wire.TCP()}, c.addrs[c.nodes.Leader(in.Topic, 0)-1])
		defer leader.Close()
		positions, err := apikey.SendImport(c.ctx, leader, []apikey.ImportPartition{in})
		if err != nil {
			return err
		}
		if at = positions[0]; kerr.IsRetriable(at.Err()) && at.Code != kerr.InconsistentTopicID.Code {
			return at.Err()
		}
		return nil
	})
	return at
}

func TestBadImportsStoreNothing(t *testing.T) {
	c := single(t)
	c.create("copy", 1, "tidemark.mirror="+copying, "retention.ms=-1")
	c.create("ordinary", 1)
	c.importTo(apikey.ImportPartition{Topic: "copy", Mirror: copying, Batches: batchAt(5, "first")})
	good, flipped := batchAt(6, "x"), batchAt(7, "x")
	flipped[len(flipped)-2] ^= 1
	for name, test := range map[string]struct {
		apikey.ImportPartition
		want *kerr.Error
	}{
		"a bad checksum":  {apikey.ImportPartition{Topic: "copy", Mirror: copying, From: 6, Batches: slices.Concat(good, flipped)}, kerr.InvalidRecord},
		"half a batch":    {apikey.ImportPartition{Topic: "copy", Mirror: copying, From: 6, Batches: slices.Concat(good, good[:20])}, kerr.InvalidRecord},
		"an offset twice": {apikey.ImportPartition{Topic: "copy", Mirror: copying, From: 6, Batches: slices.Concat(good, good)}, kerr.InvalidRecord},
		"an old offset":   {apikey.ImportPartition{Topic: "copy", Mirror: copying, From: 6, Batches: batchAt(5, "x")}, kerr.InvalidRecord},
		"another source":  {apikey.ImportPartition{Topic: "copy", Mirror: "copying:0:other", From: 6, Batches: good}, kerr.InconsistentTopicID},
		"no mirror":       {apikey.ImportPartition{Topic: "ordinary", Batches: good}, kerr.PolicyViolation},
		"a repeat":        {apikey.ImportPartition{Topic: "copy", Mirror: copying, From: 0, Batches: batchAt(5, "first")}, &kerr.Error{}},
	} {
		expect(t, name, c.importTo(test.ImportPartition).Code, test.want.Code)
	}
	peer := wire.NewPeer(wire.Dialer{Network: wire.TCP()}, c.addrs[0])
	defer peer.Close()
	for _, body := range []string{"", "\xff\xff\xff\xff", "\x00\x00\x00\x01{", "\x00\x00\x00\x0c" + `[{"size":9}]`, "\x00\x00\x00\x0d" + `[{"size":-1}]`} {
		expect(t, "a malformed request", errcode.Of(wire.CallForJSON(c.ctx, peer, apikey.Import, []byte(body), nil)), kerr.InvalidRequest.Code)
	}
	expect(t, "records", append(c.values("copy", 0), c.values("ordinary", 0)...), "[5:first]")
}

func TestGapsSurviveFailovers(t *testing.T) {
	c := start(t, tidemarktest.Config{})
	c.create("copy", 1, "tidemark.mirror="+copying, "retention.ms=-1")
	end := int64(0)
	for _, offset := range []int64{10, 5_000_000_000, 5_000_000_020} {
		testkit.Eventually(c.t, func() error {
			end = c.importTo(apikey.ImportPartition{Topic: "copy", Mirror: copying, From: end, Batches: batchAt(offset, "x")}).End
			return differs("end", end, offset+1)
		})
		leader := c.nodes.Leader("copy", 0)
		c.nodes.Kill(leader)
		c.nodes.Restart(leader)
	}
	expect(t, "records", c.values("copy", 0), "[10:x 5000000000:x 5000000020:x]")
}
