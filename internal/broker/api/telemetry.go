package api

import (
	"crypto/rand"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/telemetry"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// As in Kafka, neither request takes a right.

func (c *call) telemetrySender(instance [16]byte) telemetry.Sender {
	conn := c.session.counted.Describe()
	host, port, _ := net.SplitHostPort(conn.Address)
	return telemetry.Sender{Instance: instance, Client: conn.Client, Software: conn.Software, Version: conn.Version, Host: host, Port: port}
}

// telemetrySubscriptions asks for cumulative sums, which is what Prometheus takes.
func (c *call) telemetrySubscriptions(req *kmsg.GetTelemetrySubscriptionsRequest) kmsg.Response {
	if req.ClientInstanceID == [16]byte{} {
		_, _ = rand.Read(req.ClientInstanceID[:]) // Never fails.
	}
	terms := c.Telemetry.Terms(c.image, c.telemetrySender(req.ClientInstanceID))
	return &kmsg.GetTelemetrySubscriptionsResponse{
		ClientInstanceID: req.ClientInstanceID, SubscriptionID: terms.ID, RequestedMetrics: terms.Metrics,
		PushIntervalMillis: int32(terms.Interval.Milliseconds()), TelemetryMaxBytes: telemetry.MaxBytes,
		AcceptedCompressionTypes: []int8{int8(batch.Zstd), int8(batch.LZ4), int8(batch.Gzip), int8(batch.Snappy)},
	}
}

func (c *call) pushTelemetry(req *kmsg.PushTelemetryRequest) kmsg.Response {
	err := c.Telemetry.Push(c.image, c.telemetrySender(req.ClientInstanceID), req, time.Now())
	return &kmsg.PushTelemetryResponse{ErrorCode: errcode.Of(err)}
}
