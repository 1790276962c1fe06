package storage

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// These, like every error from a disk, match kerr.KafkaStorageError, which clients retry.
var (
	// ErrFull means that nothing was written for lack of room. The log works again by itself once there is some.
	ErrFull = errcode.New(kerr.KafkaStorageError, "The broker's disk is full. Writes resume once there is room.")
	// ErrClosed means that the log was deleted or its store closed.
	ErrClosed = errcode.New(kerr.KafkaStorageError, "The log is closed.")

	errNoDescriptor = errcode.New(kerr.KafkaStorageError, "The broker has too many open files. Raise its limit (ulimit -n).")
)

// errStale means that the log changed under an operation that held no lock.
var errStale = errors.New("the log changed meanwhile")

// Damage is a place where a log's bytes are not what was written. It matches kerr.KafkaStorageError.
type Damage struct {
	File     string
	Position int64
	Offset   int64 // the first offset that cannot be trusted
	Reason   string
	// Blocking is set when the damage hides the log's true end, so that appends are refused.
	Blocking bool

	// base and next bound the damaged segment, as it was when the damage was found.
	base, next int64
	// anywhere is set if it is known only that some batch of the segment is wrong.
	anywhere bool
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d, offset %d. %s", d.File, d.Position, d.Offset, d.Reason)
}

func (d *Damage) Unwrap() error { return kerr.KafkaStorageError }
