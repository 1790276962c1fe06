package auth

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"time"
)

const (
	providerTimeout  = 5 * time.Second
	maxProviderBytes = 1 << 20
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
		Timeout:       providerTimeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsFor(u.Hostname()), DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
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
		return nil, fmt.Errorf("%s answered %s", req.URL.Redacted(), resp.Status)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxProviderBytes))
}
