package metadata

import "testing"

func TestAnAutomaticMoveIsMarkedOnlyFromLevel2(t *testing.T) {
	for _, level := range []int16{Level1, Level2} {
		for _, recovering := range []bool{false, true} {
			r := partition(1, 0, 1, 2)
			r.Automatic, r.Recovering = true, recovering
			records, err := Decode(Encode([]Record{r}, level))
			if err != nil {
				t.Fatal(err)
			}
			if got := records[0].(*PartitionRecord); got.Automatic != (level == Level2) || got.Recovering != recovering {
				t.Errorf("at level %d, %+v was decoded as %+v", level, r, got)
			}
		}
	}
}
