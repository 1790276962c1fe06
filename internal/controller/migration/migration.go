// Package migration decides the move of a running cluster from ZooKeeper to Raft, which
// has the settings and the rolling restarts of KIP-866. It does no I/O.
//
// Unlike in KIP-866, the metadata is never in two stores:
//
//	Prepared   ZooKeeper holds it, and a broker is the controller. The voters run with no
//	           log and only read. Going back is just removing their settings.
//	Finalized  One multi marks the znodes as moved and raises /controller_epoch. Every write
//	           of a controller checks that epoch, and every claim checks the mark, so the
//	           znodes never change again. The mark names the voters' directories.
//	Founded    The first voter has read those znodes into the quorum's first snapshot.
//
// The multi is the only step that cannot be undone. The step after it reads what cannot
// change, so whoever dies, it is simply done again.
package migration

import (
	"errors"
	"fmt"
	"slices"
)

// Source is what a voter has seen in ZooKeeper.
type Source struct {
	ClusterID string
	Finalized bool
	// Directories are those of the voters for which the move was finalized.
	Directories []string
}

// Voter is what one of the first voters says about itself.
type Voter struct {
	ID int32
	// Directory is the id of its metadata directory.
	Directory string
	// Voters are the first voters that its settings name, in order.
	Voters []int32
	// Source is the cluster that it has read from ZooKeeper, or "".
	Source string
	// Reaches says that it has lately reached all the voters.
	Reaches bool
	// Founded says that it holds a metadata log.
	Founded bool
}

// agree says why the voters cannot take over a cluster together, or is nil.
func agree(clusterID string, voters []Voter) error {
	var ids []int32
	for _, v := range voters {
		ids = append(ids, v.ID)
	}
	for _, v := range voters {
		switch {
		case v.Founded:
			return fmt.Errorf("controller %d already holds a metadata log", v.ID)
		case v.Source == "":
			return fmt.Errorf("controller %d has not read the cluster from ZooKeeper: check its log, and that it has zookeeper.metadata.migration.enable=true", v.ID)
		case v.Source != clusterID:
			return fmt.Errorf("controller %d has found cluster %s in ZooKeeper, not %s: correct its zookeeper.connect", v.ID, v.Source, clusterID)
		case !slices.Equal(v.Voters, ids):
			return fmt.Errorf("controller %d names the voters %v, not %v", v.ID, v.Voters, ids)
		}
	}
	return nil
}

// CheckVoters is a broker's judgement of the answers of all the voters in its settings,
// in order. It is nil if they could found the quorum as soon as the move is finalized.
func CheckVoters(clusterID string, voters []Voter) error {
	if err := agree(clusterID, voters); err != nil {
		return err
	}
	if i := slices.IndexFunc(voters, func(v Voter) bool { return !v.Reaches }); i >= 0 {
		return fmt.Errorf("controller %d does not reach all the other voters", voters[i].ID)
	}
	return nil
}

// Founds reports whether a voter is to found the quorum now, given the answers of all the
// voters in order. Only the first ever does, so no two can, whatever each has seen.
//
// Any controller can read the znodes, and they stay while the quorum goes on from them. So
// most of the directories that the mark names must be here, without a log: then no quorum
// has committed anything.
func Founds(self int32, source Source, voters []Voter) (bool, error) {
	if err := agree(source.ClusterID, voters); err != nil || !source.Finalized {
		return false, err
	}
	named := 0
	for _, v := range voters {
		if slices.Contains(source.Directories, v.Directory) {
			named++
		}
	}
	if named <= len(source.Directories)/2 {
		return false, fmt.Errorf("cluster %s has moved to other controllers, or to these on other directories, so its znodes may be out of date: "+
			"start those controllers with their volumes or, if the volumes are lost, run `tidemark controllers recover`", source.ClusterID)
	}
	return voters[0].ID == self, nil
}

// Report is what a broker publishes in its znode once it has the migration's settings.
type Report struct {
	Voters []int32 `json:"voters"`
	// Directories are theirs, in the same order.
	Directories []string `json:"directories,omitempty"`
	// Problem is why they could not take over, or "".
	Problem string `json:"problem,omitempty"`
}

// Broker is a broker that the metadata knows.
type Broker struct {
	ID int32
	// Running says that it has a session with ZooKeeper.
	Running bool
	Report  *Report
}

// CheckFinalize says why a move must not be finalized, or is nil. Each of these would
// leave the cluster, or one of its brokers, without a controller.
func CheckFinalize(level int, brokers []Broker) error {
	if level < 2 {
		return errors.New("the cluster is at level 1: run `tidemark cluster-level raise` first")
	}
	var problems []error
	var voters []int32
	var directories []string
	for _, b := range brokers {
		switch {
		case !b.Running:
		case b.Report == nil:
			problems = append(problems, fmt.Errorf("broker %d runs without zookeeper.metadata.migration.enable=true", b.ID))
		case b.Report.Problem != "":
			problems = append(problems, fmt.Errorf("broker %d says: %s", b.ID, b.Report.Problem))
		case voters != nil && !slices.Equal(voters, b.Report.Voters):
			problems = append(problems, fmt.Errorf("broker %d names the voters %v, and another names %v", b.ID, b.Report.Voters, voters))
		case voters != nil && !slices.Equal(directories, b.Report.Directories):
			problems = append(problems, fmt.Errorf("broker %d reaches other controllers under the ids %v than another does: compare their addresses", b.ID, voters))
		default:
			voters, directories = b.Report.Voters, b.Report.Directories
		}
	}
	for _, b := range brokers {
		if slices.Contains(voters, b.ID) {
			problems = append(problems, fmt.Errorf("%d is the id of both a broker and a controller: give the controller another", b.ID))
		}
	}
	if len(problems) == 0 && voters == nil {
		return errors.New("no broker is running: start them, or move the stopped cluster with two files")
	}
	return errors.Join(problems...)
}
