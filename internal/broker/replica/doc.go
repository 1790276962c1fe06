// Package replica keeps a broker's replicas in step with those of other brokers, as
// Kafka's ReplicaManager does. docs/internals/replication.md gives the rules.
//
// Metadata enters through apply.go, and role.go makes each Partition a leader or a
// follower. The two roles are separate types, which share only a localReplica.
// A record travels through:
//
//	leader_append.go    the leader writes it
//	leader_session.go   each follower's fetch session queues the partition
//	leader_send.go      ... responds when a request or, on a long link, leader_window.go allows
//	leader_response.go  ... with the partitions that changed, in the format of protocol.go
//	follower_conn.go    the follower receives the response
//	follower.go         ... appends the record, and fetches from the next offset
//	leader_fetch.go     the leader takes that fetch as the acknowledgement
//	leader_commit.go    the high watermark moves, and the producer is answered
//	read.go             consumers, woken by watcher.go, get a range of the log's file
//
// Package isr, which is pure, decides what is committed and who is in sync.
// deadlines.go gives it the time, and leader_alterpartition.go takes its proposals
// to the controller.
//
// After an election a follower first copies what is left on the old leader, if that
// still runs (follower_drain.go), and then truncates whatever the new leader lacks
// (follower_truncate.go).
//
// An idle partition has no goroutine or timer, is on no list that is scanned
// more often than retention runs, and is in no message.
//
// # Locks
//
// A partition's mu guards its state and that of its role, and is never held across
// I/O. Partition.appendMu is held by the one goroutine that is changing the log; it
// is taken before mu. Manager.mu guards the table of partitions, and is also taken
// before mu. Every other mutex guards a queue, is taken last, and calls nothing.
// Callbacks run after all are released. So a stuck disk stops the writers of its
// own partitions, and never metadata, reads of state, or timeouts.
package replica
