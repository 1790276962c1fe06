package metadata

import (
	"reflect"
	"slices"
	"testing"
)

// inTerm returns the image after a term that began with the epoch and ran to the sequence.
func inTerm(m *Image, id byte, epoch, sequence int64) *Image {
	next, _ := m.Apply([]Record{m.NextTerm([16]byte{id, byte(epoch), byte(epoch >> 8)})})
	return next.At(Position{epoch, sequence}, 1)
}

func TestAnImageKnowsWhatItGrewFrom(t *testing.T) {
	backup := inTerm(Empty(), 1, 1, 10)
	evening := backup.At(Position{1, 20}, 1)
	morning := inTerm(evening, 1, 2, 30)
	restored := inTerm(backup, 2, 2, 500)
	recovery := restored.NextTerm([16]byte{3})
	recovery.RecoveryEpoch = 100
	recovered, _ := restored.Apply([]Record{recovery})
	recovered = recovered.At(Position{100, 900}, 1)
	longAfter := morning
	for epoch := range int64(keptTerms + 1) {
		longAfter = inTerm(longAfter, 1, 3+epoch, 40+epoch)
	}
	for name, c := range map[string]struct {
		image, seen *Image
		want        Relation
	}{
		"nothing seen":               {restored, Empty(), Includes},
		"itself":                     {morning, morning, Includes},
		"the end of an earlier term": {morning, evening, Includes},
		"older":                      {backup, evening, Lacks},
		"grown past it":              {restored, evening, Lacks},
		"the same epoch again":       {restored, morning, Lacks},
		"recovered from it":          {recovered, restored, Includes},
		"recovered without it":       {recovered, morning, Overrides},
		"the old quorum":             {morning, recovered, Lacks},
		"restored after a recovery":  {recovered, inTerm(recovered, 4, 101, 901), Lacks},
		"too long ago to tell":       {longAfter, evening, Includes},
		"level 1, and older":         {Empty().At(Position{1, 5}, 1), Empty().At(Position{1, 6}, 1), Lacks},
		"seen before the level rose": {morning, Empty().At(Position{1, 6}, 1), Includes},
		"restored to before it rose": {Empty().At(Position{9, 900}, 1), morning, Lacks},
	} {
		if got := c.image.RelationTo(c.seen.Version()); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestHistoryIsBoundedAndSurvivesASnapshotInAnyOrder(t *testing.T) {
	image, _ := Empty().Apply([]Record{&FeatureRecord{LevelFeature, Level2, 1}})
	id := func(n int) [16]byte { return [16]byte{1, byte(n), byte(n >> 8)} }
	for n := range keptDeletions + 1 {
		image, _ = image.Apply(image.RemoveTopic(id(n)))
		if n <= keptTerms {
			image = inTerm(image, 1, int64(n), int64(n))
		}
	}
	records, err := Decode(image.EncodeSnapshot())
	if err != nil || len(records) != 1+keptTerms+keptDeletions {
		t.Fatalf("%d records, %v", len(records), err)
	}
	slices.Reverse(records)
	again, _ := Empty().Apply(records)
	if again.Version().Term != image.Version().Term || !reflect.DeepEqual(again.RemoveTopic(id(0)), image.RemoveTopic(id(0))) {
		t.Error("the history differs after a snapshot")
	}
	if again.WasDeleted(id(0)) || !again.WasDeleted(id(1)) || !again.WasDeleted(id(keptDeletions)) {
		t.Error("not the latest deletions were kept")
	}
}
