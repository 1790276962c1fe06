// Package event names the things that happen to a cluster and that an operator
// will want explained. It holds no state.
//
// An event is an ordinary structured log record whose message is a full
// sentence saying why, and which carries a Kind's attribute. The console's
// timeline, the metrics and the simulation all read events from the log, so
// they cannot disagree with it.
package event

import "log/slog"

// Key is the log attribute that holds a record's Kind.
const Key = "event"

// Kind classifies an event.
type Kind string

// The kinds of event.
const (
	Election        Kind = "election"
	UncleanElection Kind = "unclean-election"
	Offline         Kind = "partition-offline"
	PossibleLoss    Kind = "possible-loss"
	ISRShrink       Kind = "isr-shrink"
	ISRExpand       Kind = "isr-expand"
	Truncation      Kind = "truncation"
	Damage          Kind = "damage"
	Repair          Kind = "repair"
	Move            Kind = "move"
	Broker          Kind = "broker"
	Controller      Kind = "controller"
	Disk            Kind = "disk"
)

// Attr marks a log record as an event of this kind.
func (k Kind) Attr() slog.Attr { return slog.String(Key, string(k)) }

// KindOf returns the kind that a log record is marked with, or "".
func KindOf(r slog.Record) Kind {
	var kind Kind
	r.Attrs(func(a slog.Attr) bool {
		if a.Key == Key {
			kind = Kind(a.Value.String())
		}
		return kind == ""
	})
	return kind
}
