package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestWeakWritersAreBoundedAndForgotten(t *testing.T) {
	var m Traffic
	start := time.Unix(1e9, 0)
	for i := range maxWeakWriters + 1 {
		id := fmt.Sprintf("%04d", i) + strings.Repeat("x", 1000)
		m.NoteWeakWriter(status.WeakWriter{ClientID: id, Topic: "orders"}, start.Add(time.Duration(i)*time.Second))
	}
	kept := m.WeakWriters(start)
	if len(kept) != maxWeakWriters || !strings.HasPrefix(kept[0].ClientID, "0001") || len(kept[0].ClientID) != maxClientID {
		t.Errorf("kept %d writers, from %q", len(kept), kept[0].ClientID)
	}
	if left := m.WeakWriters(start.Add(weakWriterExpiry + (maxWeakWriters-1)*time.Second)); len(left) != 1 {
		t.Errorf("%d writers are remembered, of whom one wrote lately", len(left))
	}
}
