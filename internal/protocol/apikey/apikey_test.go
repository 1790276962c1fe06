package apikey

import "testing"

func TestKeysAndNamesAreDistinct(t *testing.T) {
	last, names := int16(LocateController-1), map[string]bool{}
	for _, r := range All() {
		if r.Key <= last || names[r.Name] {
			t.Errorf("%s (%d) is out of order, or shares its key or name with another request", r.Name, r.Key)
		}
		last, names[r.Name] = r.Key, true
	}
}
