package storage

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestADirectoryKeepsItsFormatUntilTheLevelRises(t *testing.T) {
	r := newRig(t)
	expect := func(dir string, format int, text string) {
		t.Helper()
		if got := string(r.content(dir + "/" + identityFile)); r.store.format() != format || !strings.Contains(got, text) {
			t.Fatalf("the store has format %d, not %d, or %s is not in %s", r.store.format(), format, text, got)
		}
	}
	r.store.SetLevel(1)
	expect("/data", 1, `"format": 1`)
	r.store.SetLevel(2)
	expect("/data", 2, `"format": 2`)

	r.ok(r.store.Close(1))
	r.opts.Dirs = []string{"/added", "/data"}
	r.open()
	r.store.SetLevel(1) // As after a restore of older metadata.
	expect("/data", 2, `"format": 2`)
	expect("/added", 2, `"format": 2`)
}

func TestADirectoryIsIntactAfterARiseOfTheLevelAndAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.store.RecordRun(7, nil)
		time.Sleep(time.Second)
		r.store.SetLevel(2)
		r.kill()
		r.open()
		if intact := r.store.Dirs()[0].Intact; intact == nil || intact.BrokerEpoch != 7 {
			t.Errorf("got %+v", intact)
		}
	})
}
