package api

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// importRoutes serve `tidemark mirror`. An import can speak for any producer and
// end any transaction, so like WriteTxnMarkers it takes Alter on the cluster.
func importRoutes() []route {
	const reserve = "ReserveProducerIds"
	return []route{
		{key: apikey.ReserveProducerIDs, serve: func(c *call) {
			wire.JSONRoute(apikey.ReserveProducerIDs, reserve, c.reserveProducerIDs).Handler(c.req)
		}},
		{key: apikey.Import, serve: (*call).importBatches},
	}
}

func (c *call) mayImport() error {
	if c.authorize(kmsg.ACLOperationAlter, clusterResource()) == nil {
		return nil
	}
	return errcode.New(kerr.ClusterAuthorizationFailed, "Importing records takes the Alter right on the cluster.")
}

func (c *call) reserveProducerIDs(ctx context.Context, _ *wire.Conn, _ struct{}) (apikey.ProducerIDRange, error) {
	if err := c.mayImport(); err != nil {
		return apikey.ProducerIDRange{}, err
	}
	first := c.image.NextProducerID
	return apikey.ProducerIDRange{First: first}, c.ProducerIDs.Reserve(ctx, first, first+apikey.ReservedProducerIDs)
}

// importBatches starts every partition's import. Whichever is committed last sends the reply.
func (c *call) importBatches() {
	var imports []apikey.ImportPartition
	err := c.mayImport()
	if err == nil {
		imports, err = apikey.DecodeImport(c.req.Body)
	}
	positions, deadline := make([]apikey.ImportPosition, len(imports)), time.Now().Add(c.timeout(0))
	var finished atomic.Int64
	finish := func() {
		if finished.Add(1) > int64(len(positions)) {
			c.req.ReplyJSON(positions, err)
		}
	}
	defer finish()
	for i, in := range imports {
		at := &positions[i]
		p, tail, err := c.importTo(in)
		if at.Code, at.Message = errcode.Fields(err); err != nil {
			finish()
			continue
		}
		p.AwaitCommit(tail, deadline, func(err error) {
			at.Code, at.Message = errcode.Fields(err)
			at.Start, at.Stable = p.Stable()
			at.End = tail.Last + 1
			finish()
		})
	}
}

func (c *call) importTo(in apikey.ImportPartition) (*replica.Partition, replica.Written, error) {
	mirror, err := config.ParseMirror(in.Mirror)
	if err != nil || isInternal(in.Topic) {
		return nil, replica.Written{}, errcode.New(kerr.InvalidRequest, "The topic is internal, or its mirror's state is malformed.")
	}
	_, p, err := c.partition(partitionRef{named(in.Topic), in.Partition}, kmsg.ACLOperationWrite)
	if err == nil {
		err = checkAndMapProducerIDs(in.Batches, apikey.ProducerIDRange{First: mirror.FirstProducerID})
	}
	if errors.Is(err, kerr.CorruptMessage) {
		err = errcode.New(kerr.InvalidRecord, "%v", err) // Sending it again would not help.
	}
	if err != nil {
		return nil, replica.Written{}, err
	}
	tail, err := p.Import(replica.Import{Mirror: mirror, Batches: in.Batches, From: in.From, Start: in.Start})
	return p, tail, err
}

// checkAndMapProducerIDs checks imported batches, and gives their producers the ids that they have here.
func checkAndMapProducerIDs(data []byte, reserved apikey.ProducerIDRange) error {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if err == nil {
			err = b.CheckImported()
		}
		if err != nil {
			return err
		}
		if id := reserved.Map(b.ProducerID()); id != b.ProducerID() {
			b.SetProducerID(id)
		}
		data = rest
	}
	return nil
}
