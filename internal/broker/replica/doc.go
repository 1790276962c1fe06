// Package replica keeps a broker's copies of partitions in step with the other
// brokers' copies. It owns each partition's role, its high watermark, and the
// writes that wait for it. docs/replication.md gives the rules.
//
// Metadata enters through apply.go, and role.go makes each Partition a leader or a
// follower. From there a record travels:
//
//	append.go    the leader writes it
//	courier.go   ... and passes it on, a burst of writes at a time
//	session.go   each follower's session answers the request that it holds
//	reply.go     ... with the news for each partition, in the format of protocol.go
//	link.go      the follower receives it, on a connection that fetcher.go keeps up
//	follow.go    ... writes it, and asks for the next offset
//	line.go      the leader takes that ask as the acknowledgement
//	commit.go    the high watermark moves, and the producer is answered
//	watcher.go   waiting consumers wake
//	read.go      ... and get it as a range of the log's file
//
// When the leader changes while the old one runs, followers first copy what is left
// of its log: drain.go is their side of that, and tail.go is the old leader's.
//
// confirm.go sends a roll call the same way, to show that a read is not stale.
//
// What is committed and who is in sync is decided by package isr, which is
// pure. patrol.go gives it the time, and propose.go and report.go talk to the
// controller.
//
// An idle partition has no goroutine or timer, is on no list that is scanned
// more often than retention runs, and is in no message.
//
// # Locks
//
// Partition.mu guards a partition's state, and is never held across I/O.
// Partition.pen is held by the one goroutine that is changing the log; it is
// taken before mu. Manager.mu guards the table of partitions, and is also taken
// before mu. Every other mutex guards a queue, is taken last, and calls nothing.
// Callbacks run after all are released. So a stuck disk stops the writers of its
// own partitions, and never metadata, reads of state, or timeouts.
package replica
