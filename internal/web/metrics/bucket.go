package metrics

import "github.com/tidemark-log/tidemark/internal/protocol/status"

// bucket adds nothing on a broker that has none.
func (s *scrape) bucket(b *status.Bucket) {
	if b == nil {
		return
	}
	const bytesHelp = "Bytes that this broker has read from its bucket, or written to it."
	s.gauge("bucket_failing", "1 while requests to the bucket, or uploads, fail.", oneIf(b.Error != ""))
	s.gauge("bucket_delay_seconds", "The longest wait for the bucket in about the last minute.", b.Delay.Seconds())
	s.gauge("bucket_trailing_seconds", "Age of the oldest record, offset or metadata that this broker has yet to upload.", b.Trailing.Seconds())
	s.gauge("bucket_upload_interval_seconds", "How far the bucket may trail.", b.Interval.Seconds())
	s.counter("bucket_requests_total", "Requests to the bucket.", b.Requests)
	s.counter("bucket_failures_total", "Requests to the bucket that failed.", b.Failures)
	s.counter("bucket_bytes_total", bytesHelp, b.ReadBytes, "direction", "read")
	s.counter("bucket_bytes_total", bytesHelp, b.WrittenBytes, "direction", "written")
}
