// Package coordinator keeps a state machine in each partition of an internal
// topic that this node leads. It owns loading, appending, timers, and the rule
// that nobody is answered from state that is not yet replicated, or that a
// later coordinator has outdated.
//
// Each Shard has one lock, held while its machine runs and its records are
// appended, so the log has the order of the decisions. It is never held while
// waiting for replication. A loaded shard with nothing to time costs no
// goroutine and no timer.
package coordinator

import (
	"math"
	"time"
	"unicode/utf16"
)

// NoProducer is the producer id of records outside any transaction.
const NoProducer = -1

// Record is one change to a machine's state. A nil Value deletes the key.
type Record struct {
	Key, Value []byte

	// Boundary says that the records up to this one are valid without those
	// that follow, so a long list may be split into batches here.
	Boundary bool
}

// Machine is the state of one partition. It does no I/O and reads no clock.
// Its methods are never called concurrently.
type Machine interface {
	// Apply takes in a record from the log. It must not keep the record's bytes.
	Apply(producerID int64, r Record) error
	// EndTransaction takes in a transaction marker from the log.
	EndTransaction(producerID int64, commit bool)
	// Resume is called once, after the whole log has been applied.
	Resume(now time.Time)
	// Tick sets the time and acts on what is due. It precedes every operation.
	Tick(now time.Time)
	// Deadline returns when Tick is next needed, or the zero time.
	Deadline() time.Time
	// Changes hands over the records that describe what the machine has changed
	// by itself since the last call. They are appended but not passed to Apply.
	Changes() []Record
}

// PartitionFor returns the partition that holds a group id or transactional
// id. It is Kafka's choice: Java's hash of the string.
func PartitionFor(key string, partitions int32) int32 {
	var hash int32
	for _, r := range key {
		if r > math.MaxUint16 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}
