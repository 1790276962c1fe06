package search

import (
	"bytes"
	"unicode/utf8"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// What a Hit keeps of a record.
const (
	excerptBytes      = 400
	headerBytes       = 80
	excerptHeaders    = 4
	bytesBeforeTheHit = 32
)

// Hit is a record that passed the filter, cut to what a list can show.
type Hit struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       *Excerpt `json:"key"`
	Value     *Excerpt `json:"value"`
	// Headers has the names and values of the first of HeaderCount.
	Headers     [][2]*Excerpt `json:"headers"`
	HeaderCount int           `json:"headerCount"`
	Aborted     bool          `json:"aborted,omitempty"`

	rank int64 // where it comes in the scan's order
}

// Excerpt is a part of a field. It is nil for null.
type Excerpt struct {
	Data []byte `json:"data"`
	// From is where Data starts, and Size the length of the whole.
	From    int  `json:"from,omitempty"`
	Size    int  `json:"size"`
	Decoded bool `json:"decoded,omitempty"`
}

func excerptOf(f Field, from, limit int) *Excerpt {
	data := f.Shown()
	if data == nil {
		return nil
	}
	from, to := runeStart(data, from), runeStart(data, from+limit)
	return &Excerpt{Data: bytes.Clone(data[from:to]), From: from, Size: len(data), Decoded: f.JSON != nil}
}

// runeStart moves a position back to where its character starts, so that cut text stays text.
func runeStart(data []byte, at int) int {
	if at >= len(data) {
		return len(data)
	}
	for back := 1; back < utf8.UTFMax && at > 0 && !utf8.RuneStart(data[at]); back++ {
		at--
	}
	return at
}

// hitOf shows a long value from shortly before the text that was searched for.
func (f *Filter) hitOf(r batch.Record, key, value Field) Hit {
	from := 0
	if f.text != nil {
		if at := f.text.index(value.Shown()); at > 3*bytesBeforeTheHit {
			from = at - bytesBeforeTheHit
		}
	}
	hit := Hit{Offset: r.Offset, Timestamp: r.Timestamp, Key: excerptOf(key, 0, excerptBytes), Value: excerptOf(value, from, excerptBytes), Headers: [][2]*Excerpt{}}
	for name, value := range r.Headers.All() {
		if hit.HeaderCount++; hit.HeaderCount <= excerptHeaders {
			hit.Headers = append(hit.Headers, [2]*Excerpt{excerptOf(Field{Data: name}, 0, headerBytes), excerptOf(Field{Data: value}, 0, headerBytes)})
		}
	}
	return hit
}
