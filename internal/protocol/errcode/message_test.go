package errcode

import (
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAReplyThatRepeatsTheLongestNameCanBeRead(t *testing.T) {
	sent, got := kmsg.ConsumerGroupHeartbeatResponse{MemberEpoch: 7}, kmsg.ConsumerGroupHeartbeatResponse{}
	sent.ErrorCode, sent.ErrorMessage = Fields(New(kerr.GroupIDNotFound, "Group %s not found.", strings.Repeat("é", math.MaxInt16/2)))
	if err := got.ReadFrom(sent.AppendTo(nil)); err != nil || got.MemberEpoch != 7 || got.ErrorMessage == nil {
		t.Fatalf("the reply cannot be read: %v", err)
	}
	if text := *got.ErrorMessage; len(text) > math.MaxInt16 || !utf8.ValidString(text) || !strings.HasPrefix(text, "Group é") {
		t.Errorf("the message has %d bytes, and begins %.20q", len(text), text)
	}
}
