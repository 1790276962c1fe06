package placement

import "slices"

// Dir is one of a broker's log directories that may be given logs.
type Dir struct {
	Path  string
	Space Space
}

// Log is a replica in one of a broker's directories.
type Log struct {
	Dir string
	// Bytes is its size, and Traffic the bytes per second that are written to it and read from it.
	Bytes, Traffic int64
	// Pinned logs stay where they are, but count as load.
	Pinned bool
}

// LogMove takes a log, given by its index, to another directory.
type LogMove struct {
	Log    int
	To     string
	Reason Reason
}

// PlanDirs balances one broker's directories as Plan does brokers. Logs in a directory
// that is not listed stay there.
func PlanDirs(dirs []Dir, logs []Log) (moves []LogMove) {
	if len(dirs) < 2 {
		return nil
	}
	brokers := make([]Broker, len(dirs))
	for i, dir := range dirs {
		brokers[i] = Broker{ID: int32(i), Space: dir.Space}
	}
	partitions := make([]Partition, len(logs))
	for i, log := range logs {
		at := slices.IndexFunc(dirs, func(d Dir) bool { return d.Path == log.Dir })
		partitions[i] = Partition{Replicas: []int32{int32(at)}, Pinned: log.Pinned || at < 0, Bytes: log.Bytes, BytesIn: log.Traffic}
	}
	targets, _ := PlanWithReasons(brokers, partitions, Balance) // One replica always fits.
	for i, target := range targets {
		if to := target.Replicas[0]; to != partitions[i].Replicas[0] {
			moves = append(moves, LogMove{i, dirs[to].Path, target.Reason})
		}
	}
	return moves
}
