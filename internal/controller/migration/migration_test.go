package migration

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyTheFirstVoterFoundsAndOnlyFromFinalizedZnodes(t *testing.T) {
	ids := []int32{4, 5, 6}
	// Every combination of: finalized, and for each voter its log and whether it has read the cluster.
	for bits := range 1 << 7 {
		source := Source{ClusterID: "a", Finalized: bits&1 != 0, Directories: []string{"4", "5", "6"}}
		var voters []Voter
		for i, id := range ids {
			v := Voter{ID: id, Directory: fmt.Sprint(id), Voters: ids, Source: "a", Founded: bits>>(1+i)&1 != 0}
			if bits>>(4+i)&1 != 0 {
				v.Source = "b"
			}
			voters = append(voters, v)
		}
		for _, self := range ids {
			if founds, _ := Founds(self, source, voters); founds != (bits == 1 && self == 4) {
				t.Errorf("voter %d founds: %v, with %+v and %+v", self, founds, source, voters)
			}
		}
	}
}

func TestOnlyTheVotersThatTheMoveWasFinalizedForFound(t *testing.T) {
	source := Source{ClusterID: "a", Finalized: true, Directories: []string{"x", "y", "z"}}
	// Each letter is a voter's directory. The others are of a forgotten trial, or stand in for unmounted volumes.
	for directories, want := range map[string]bool{"xyz": true, "pyz": true, "pqz": false, "pqr": false, "p": false, "x": false} {
		ids := []int32{4, 5, 6}[:len(directories)]
		var voters []Voter
		for i, id := range ids {
			voters = append(voters, Voter{ID: id, Directory: directories[i : i+1], Voters: ids, Source: "a"})
		}
		if founds, err := Founds(4, source, voters); founds != want || (err == nil) != want {
			t.Errorf("on the directories %s, voter 4 founds: %v, %v", directories, founds, err)
		}
	}
}

func TestWhatHoldsUpAMove(t *testing.T) {
	one := []int32{4}
	ready := Broker{ID: 1, Running: true, Report: &Report{Voters: one}}
	for i, tc := range []struct {
		err  error
		want string
	}{
		{CheckVoters("a", []Voter{{ID: 4, Voters: one, Source: "a", Reaches: true}}), "<nil>"},
		{CheckVoters("a", []Voter{{ID: 4, Voters: one, Source: "a"}}), "does not reach"},
		{CheckVoters("a", []Voter{{ID: 4, Voters: one, Reaches: true}}), "has not read"},
		{CheckVoters("a", []Voter{{ID: 4, Voters: []int32{4, 5}, Source: "a", Reaches: true}}), "names the voters"},
		{CheckFinalize(2, []Broker{ready, {ID: 2}}), "<nil>"},
		{CheckFinalize(1, []Broker{ready}), "level 1"},
		{CheckFinalize(2, []Broker{{ID: 2}}), "no broker is running"},
		{CheckFinalize(2, []Broker{ready, {ID: 4}}), "both a broker and a controller"},
		{CheckFinalize(2, []Broker{ready, {ID: 2, Running: true}}), "broker 2 runs without"},
		{CheckFinalize(2, []Broker{ready, {ID: 2, Running: true, Report: &Report{Voters: one, Problem: "no route"}}}), "no route"},
		{CheckFinalize(2, []Broker{ready, {ID: 2, Running: true, Report: &Report{Voters: []int32{5}}}}), "another names"},
		{CheckFinalize(2, []Broker{ready, {ID: 2, Running: true, Report: &Report{Voters: one, Directories: []string{"other"}}}}), "other controllers"},
	} {
		if !strings.Contains(fmt.Sprint(tc.err), tc.want) {
			t.Errorf("case %d: got %v, want %q", i, tc.err, tc.want)
		}
	}
}
