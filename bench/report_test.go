package main

import "testing"

func TestTableJudgesRatiosAndLimits(t *testing.T) {
	r := results{
		"tidemark": {"write16k.time": 8, "write16k.cpu": 12.5, "start.time": 1.5, "read.time": 1, "rolling.pause": 120},
		"kafka":    {"write16k.time": 22, "write16k.cpu": 35, "start.time": 30},
	}
	r.fillFrom(results{"kafka": {"write16k.time": 1, "memory.peak": 1200}})
	want := `| Measure | Tidemark | Kafka | Ratio | Target | Met |
|---|--:|--:|--:|--:|---|
| 16 KiB batches: time per GiB | 8.00 s | 22.0 s | 2.75× | 2.5× | yes |
| … broker CPU per GiB | 12.5 s | 35.0 s | 2.80× | 3× | no |
| Reading a backlog: time per GiB | 1.00 s | - |  | 1× |  |
| … peak | - | 1200 MiB |  | 10× |  |
| Launch to first acknowledged write | 1.50 s | 30.0 s | 20.0× | 15×, ≤ 1 s | no |
| Rolling restart: longest pause | 120 ms | - |  | ≤ 250 ms | yes |
`
	if got := markdown(r.table()); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestExplicitFlagsWinOverTheQuickPreset(t *testing.T) {
	s := parse([]string{"--size", "7", "--quick"})
	chosen, err := choose(s.rows + ",tools")
	if err != nil || s.size != 7 || s.rounds != 2 || !hasRow(chosen, "kill") || !hasRow(chosen, "tools") || hasRow(chosen, "rolling") {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := choose("writes"); err == nil {
		t.Error("an unknown row was accepted")
	}
}
