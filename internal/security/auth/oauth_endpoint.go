package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"golang.org/x/oauth2"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

const (
	providerTimeout  = 5 * time.Second
	maxProviderBytes = 1 << 20
	maxRedirects     = 5

	firstBackoff, maxBackoff = 100 * time.Millisecond, 2 * time.Second
)

// endpoint is an address at an identity provider, or a file that stands in for it.
type endpoint struct {
	url    string
	file   string
	client *http.Client
}

// newEndpoint reads the address under key. As in Kafka, the ssl.* options of the
// login module say whom to trust there.
func newEndpoint(s Settings, key string, module loginModule, log *slog.Logger) (*endpoint, error) {
	u, err := url.Parse(get(s, key))
	switch {
	case err == nil && u.Scheme == "file":
		return &endpoint{file: cmp.Or(u.Path, u.Opaque)}, nil
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, s.Errorf(key, "write an address that starts with https://, http:// or file:")
	}
	tlsFor, err := ClientTLS(Properties{jaasKey + ", option ", module.options}, log)
	if err != nil {
		return nil, err
	}
	return &endpoint{url: u.String(), client: &http.Client{
		Timeout: providerTimeout, CheckRedirect: checkRedirect,
		// A transport for each request, since a redirect can change the host, and time the stores.
		Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsFor(req.URL.Hostname()), DisableKeepAlives: true}
			return transport.RoundTrip(req)
		}),
	}}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// checkRedirect follows no redirect that leaves TLS, nor one of a request for a token, which holds a secret.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if last := via[len(via)-1]; last.Method != http.MethodGet || len(via) > maxRedirects || last.URL.Scheme == "https" && next.URL.Scheme != "https" {
		return http.ErrUseLastResponse
	}
	return nil
}

// statusError is an answer other than 200.
type statusError struct {
	error
	code int
}

// withRetries calls try again while the provider is unavailable, for as long as a login can wait.
func withRetries(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	for pause := firstBackoff; ; pause *= 2 {
		if err := try(ctx); !isTransient(err) || pause > maxBackoff || wait.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

func isTransient(err error) bool {
	var code int
	if status, ok := errors.AsType[statusError](err); ok {
		code = status.code
	} else if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code = refusal.Response.StatusCode
	}
	_, unreachable := errors.AsType[*net.OpError](err)
	return unreachable || errors.Is(err, io.EOF) || code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
}

func (e *endpoint) read(ctx context.Context) ([]byte, error) {
	if e.file != "" {
		return os.ReadFile(e.file)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, statusError{fmt.Errorf("%s answered %s", resp.Request.URL.Redacted(), resp.Status), resp.StatusCode}
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxProviderBytes))
}
