package storage

import (
	"os"
	"reflect"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

func TestADirectoryIsIntactOnlyIfNothingAcknowledgedCanBeLost(t *testing.T) {
	const segment = "/a/orders-0/00000000000000000000.log"
	other := [][16]byte{{42}}
	tooMany := make([][16]byte, maxUnsynced+1)
	for i := range tooMany {
		tooMany[i] = [16]byte{byte(i), byte(i >> 8)}
	}
	kill := func(*rig) {}
	losePower := func(c *rig) { c.mem.PowerLoss(0) }
	restartThenLosePower := func(c *rig) { c.open(); c.store.RecordRun(7, nil); c.mem.PowerLoss(0); c.store.Abandon() }
	editLastBatch := func(edit func(c *rig, start, size int64)) func(*rig) {
		return func(c *rig) {
			data, err := vfs.ReadFile(c.mem, segment)
			c.ok(err)
			edit(c, int64(len(data))/3*2, int64(len(data)))
		}
	}
	flip := func(at int64) func(*rig) {
		return editLastBatch(func(c *rig, start, _ int64) { c.ok(c.mem.FlipBit(segment, 8*(start+at))) })
	}
	tear := editLastBatch(func(c *rig, _, size int64) {
		f, err := c.mem.OpenFile(segment, os.O_RDWR)
		c.ok(err)
		c.ok(f.Truncate(size - 1))
	})
	whole, doubted := &Intact{BrokerEpoch: 7}, &Intact{7, [][16]byte{orders().TopicID}}
	for name, test := range map[string]struct {
		unsynced [][16]byte
		end      func(*rig)
		want     *Intact
	}{
		"killed":                            {tooMany, kill, whole},
		"killed in mid-write":               {nil, tear, whole},
		"power lost, all synced":            {nil, losePower, whole},
		"power lost, one topic unsynced":    {other, losePower, &Intact{7, other}},
		"power lost, many topics unsynced":  {tooMany, losePower, nil},
		"unsynced under the process before": {other, restartThenLosePower, &Intact{7, other}},
		"a flipped bit in the last batch":   {nil, flip(65), doubted},
		"a flipped bit in its length":       {nil, flip(10), doubted},
		"a damaged file":                    {nil, func(c *rig) { c.ok(c.mem.FlipBit("/a/last-run", 80)) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "/a")
			r.store.RecordRun(7, nil)
			r.fill(3)
			r.ok(r.Flush())
			r.store.RecordRun(7, test.unsynced)
			r.onCopy(test.end, func(c *rig) {
				if got := c.store.Dirs()[0].Intact; !reflect.DeepEqual(got, test.want) {
					t.Errorf("got %+v, want %+v", got, test.want)
				}
			})
		})
	}
}

func TestAFullDiskKeepsNoOutdatedLastRun(t *testing.T) {
	r := newRig(t, "/a")
	r.store.RecordRun(7, nil)
	r.mem.SetCapacity(0)
	r.store.RecordRun(7, [][16]byte{orders().TopicID})
	r.ok(r.store.Dirs()[0].Err)
	r.mem.SetCapacity(1 << 30)
	r.onCopy(func(c *rig) { c.mem.PowerLoss(0) }, func(c *rig) { expect(t, "intact", c.store.Dirs()[0].Intact != nil, false) })
}

func FuzzLastRun(f *testing.F) {
	f.Add(lastRun{7, "boot", 9, [][16]byte{{1, 15: 2}}, true}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if run, err := decodeLastRun(data); err == nil {
			if again, err := decodeLastRun(run.encode()); err != nil || !reflect.DeepEqual(again, run) {
				t.Errorf("%+v became %+v, with error %v", run, again, err)
			}
		}
	})
}
