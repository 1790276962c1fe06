// Package storage keeps a node's partitions on disk: a Store of log directories, each holding
// Logs. docs/internals/storage.md describes the files.
//
// The package rolls, syncs and checkpoints segments by itself, on three goroutines for each
// directory. Its caller decides when to flush, apply retention, compact and verify, and when a
// read is too slow. An idle log has no goroutine or timer and needs no open file, and a log that
// was never written has no file at all.
//
// # Durability
//
// Only Flush, Close and the operations that remove records wait for the disk. Leader epochs,
// producer state and indexes can all be derived from the batches, so they are saved in a
// checkpoint now and then, and recovery replays the batches after the last one. A small Flush goes
// to the directory's write-ahead log, which is copied back into the segments after a crash.
//
// # Locks
//
// Each part of a [Log] has a lock. They are taken in this order:
//
//	Log.cleanerLock      one compaction at a time, and no retention meanwhile
//	flusher.flushLock    flushing, writing checkpoints, and removing or renaming files
//	appender.appendLock  appending, and any change to the list of segments
//	flusher.syncLock     syncing segments
//	logState.mu          the state in memory; never held across I/O
//
// Appends take only their lock and mu, so they never wait for an fsync. Reads take only mu; one that
// meets a segment being replaced tries again under the append lock. Store.mu comes before
// logState.mu, and the mutexes of a directory, its offsets file and WAL, the file cache and the reads under
// way come after. None of those is held across I/O.
package storage
