package metadata

import (
	"reflect"
	"testing"
)

func TestMissingLogsSurviveEncoding(t *testing.T) {
	r := partition(1, 0, 1, 2)
	r.Missing = []MissingLog{{1, 7, []string{"a", "b"}}, {2, 8, []string{"c"}}}
	if got, err := Decode(Encode([]Record{r}, Level2)); err != nil || !reflect.DeepEqual(got, []Record{r}) {
		t.Errorf("decoded %v, %v", got, err)
	}
}
