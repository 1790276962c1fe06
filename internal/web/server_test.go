package web

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/security/auth"
)

func TestAServerHasOnlyTheRoutesMountedOnIt(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	options := Options{Guard: func() *auth.Guard { return nil }, Logger: slog.New(slog.DiscardHandler)}
	defer Serve(l, options, []Route{
		{Pattern: "GET /subjects/{name}", Handle: func(w http.ResponseWriter, r *Request) error {
			_, err := fmt.Fprint(w, r.PathValue("name"), " for ", r.Identity.User)
			return err
		}},
		{Pattern: "GET /brokers", Handle: func(_ http.ResponseWriter, r *Request) error { return r.RequireCluster() }},
	}).Close()
	for path, want := range map[string]string{
		"/subjects/orders": "200 orders for ANONYMOUS", "/brokers": "403 User:ANONYMOUS lacks the right", "/metrics": "404", "/healthz": "404",
	} {
		resp, err := http.Get("http://" + l.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if got := fmt.Sprint(resp.StatusCode, " ", string(body)); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
		}
	}
}
