package errcode

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOf(t *testing.T) {
	for _, tc := range []struct {
		err  error
		want int16
	}{
		{nil, 0},
		{kerr.NotLeaderForPartition, 6},
		{fmt.Errorf("append: %w", New(kerr.CorruptMessage, "bad checksum")), 2},
		{context.DeadlineExceeded, 7},
		{errors.New("anything else"), -1},
	} {
		if got := Of(tc.err); got != tc.want {
			t.Errorf("Of(%v) = %d, want %d", tc.err, got, tc.want)
		}
	}
}

func TestErrorSurvivesAReply(t *testing.T) {
	sent := New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", "a")
	got := FromReply(Of(sent), Message(sent))
	if !errors.Is(got, kerr.TopicAlreadyExists) || got.Error() != "Topic 'a' already exists." {
		t.Errorf("got %v", got)
	}
	if err := FromReply(Of(nil), Message(nil)); err != nil {
		t.Errorf("success became %v", err)
	}
}
