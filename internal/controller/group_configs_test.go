package controller

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func TestAGroupsValuesAreBounded(t *testing.T) {
	for size, want := range map[int]error{maxGroupValueBytes: nil, maxGroupValueBytes + 1: kerr.InvalidConfig} {
		settings := map[string]string{"streams.rack.aware.assignment.tags": strings.Repeat("x", size)}
		if err := CheckSettings(metadata.GroupResource("g"), settings); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}
