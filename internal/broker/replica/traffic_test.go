package replica

import (
	"math"
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestRatesSettleOnTheTrafficAndDecayWithoutIt(t *testing.T) {
	var p Partition
	weight := -math.Expm1(-2 / rateWindow.Seconds())
	for range 600 {
		p.CountWrite(2000, 20)
		p.CountRead(6000, 60)
		if added := p.traffic.sample(2, weight); added != (status.Traffic{BytesIn: 2000, BytesOut: 6000, RecordsIn: 20, RecordsOut: 60}) {
			t.Fatalf("a sample has %+v", added)
		}
	}
	if got := p.traffic.rate(); got != (status.Traffic{BytesIn: 1000, BytesOut: 3000, RecordsIn: 10, RecordsOut: 30}) {
		t.Errorf("the steady rate is %+v", got)
	}
	for range 30 {
		p.traffic.sample(2, weight)
	}
	if got := p.traffic.rate().BytesIn; got != 368 {
		t.Errorf("after an idle minute the rate is %d, want 1000/e", got)
	}
}
