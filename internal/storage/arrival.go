package storage

import (
	"io/fs"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// maxClockSkew is how far a timestamp may lie after its record's arrival and still count for
// retention. It allows for a clock that is set to the wrong time zone.
const maxClockSkew = 24 * time.Hour

// credible reports whether a timestamp can tell the age of records that had arrived by some time.
func credible(timestamp, arrival int64) bool {
	return timestamp >= 0 && timestamp <= arrival+maxClockSkew.Milliseconds()
}

// retainedSince returns the time from which a segment's retention runs.
func retainedSince(cfg *config.Topic, s *segment.Summary) int64 {
	if cfg == nil || cfg.RetentionByArrival || !credible(s.MaxTimestamp, s.Arrival.Last) {
		return s.Arrival.Last
	}
	return s.MaxTimestamp
}

// arrivalOf returns when the batches in a segment's file arrived. For those of which its
// checkpoint does not tell, the file's time stands in. Copying the file only makes that later.
func arrivalOf(checkpoint segment.Summary, file fs.FileInfo) segment.Arrival {
	a := checkpoint.Arrival
	if file.Size() > 0 && (a.Last == 0 || file.Size() > checkpoint.Size) {
		a.Note(file.ModTime().UnixMilli())
	}
	return a
}
