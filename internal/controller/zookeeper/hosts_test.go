package zookeeper

import (
	"errors"
	"slices"
	"testing"
)

func TestEveryAddressOfANameGetsItsTurn(t *testing.T) {
	known := map[string][]string{"zk": {"192.0.2.2", "2001:db8::1", "192.0.2.1"}}
	h := &hosts{lookup: func(name string) ([]string, error) {
		if known[name] == nil {
			return nil, errors.New("no such host")
		}
		return known[name], nil
	}}
	if err := h.Init([]string{"zk:2181", "other:1"}); err != nil {
		t.Fatal(err)
	}
	round := func(pauses bool, want ...string) {
		t.Helper()
		var got []string
		for i := range want {
			address, pause := h.Next()
			if got = append(got, h.name()+" "+address); pause != (pauses && i == 0) {
				t.Errorf("pause is %v before %s", pause, address)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("tried %q, want %q", got, want)
		}
	}
	round(false, "other other:1", "zk 192.0.2.1:2181", "zk 192.0.2.2:2181", "zk [2001:db8::1]:2181")
	known["zk"] = []string{"192.0.2.3"}
	round(true, "other other:1", "zk 192.0.2.3:2181")
	h.Connected()
	clear(known)
	round(false, "other other:1", "zk 192.0.2.3:2181")
}
