package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestABadSubscriptionGetsKafkasError(t *testing.T) {
	for setting, want := range map[string]error{
		"interval.ms=100": nil, "match=client_id=a=b, client_source_port=9.*": nil, "match=": nil,
		"interval.ms=99": kerr.InvalidRequest, "interval.ms=3600001": kerr.InvalidRequest, "metric=a": kerr.InvalidRequest,
		"interval.ms=1s": kerr.InvalidConfig, "match=user=ann": kerr.InvalidConfig, "match=client_id": kerr.InvalidConfig,
		"match=client_id=a)|(b": kerr.InvalidConfig, "metrics=" + strings.Repeat("a", maxSubscriptionBytes+1): kerr.InvalidConfig,
	} {
		key, value, _ := strings.Cut(setting, "=")
		if _, err := ParseSubscription(map[string]string{key: value}); !errors.Is(err, want) {
			t.Errorf("%.40s: got %v, want %v", setting, err, want)
		}
	}
}

func FuzzSubscription(f *testing.F) {
	f.Add(`client_id=\Qa`, "100")
	f.Fuzz(func(t *testing.T, match, interval string) {
		s, err := ParseSubscription(map[string]string{matchKey: match, intervalKey: interval})
		for selector, pattern := range s.Match {
			if err == nil && pattern == nil {
				t.Errorf("%s has no pattern", selector)
			}
		}
	})
}
