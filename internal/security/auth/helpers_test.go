package auth

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

type props = map[string]string

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks that err says all of parts, and gives away no password.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
	if strings.Contains(err.Error(), authtest.Secret) {
		t.Errorf("the error shows a secret: %v", err)
	}
}

// imageOf returns the metadata of a cluster that has these records.
func imageOf(records ...metadata.Record) func() *metadata.Image {
	image, _ := metadata.Empty().Apply(append([]metadata.Record{&metadata.ClusterRecord{ID: "test"}}, records...))
	return func() *metadata.Image { return image }
}

// guardOf returns the guard of a node with one listener, named MAIN.
func guardOf(t *testing.T, protocol string, image func() *metadata.Image, settings ...props) (*Guard, error) {
	t.Helper()
	base := props{"listeners": "MAIN://localhost:0", "listener.security.protocol.map": "MAIN:" + protocol, "log.dirs": t.TempDir()}
	cfg, _, err := config.FromMap(authtest.Merge(append([]props{base}, settings...)...))
	if err != nil {
		return nil, err
	}
	return New(cfg, image, quiet())
}
