package metrics

import (
	"bytes"
	"context"
	"net/http"

	"github.com/prometheus/common/expfmt"

	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
)

// Text returns what a user's scrape would, for a node that may serve no HTTP.
func (s *Source) Text(ctx context.Context, guard *auth.Guard, user *auth.Identity) ([]byte, error) {
	families, err := s.registry(&web.Request{Request: new(http.Request).WithContext(ctx), Identity: *user, Guard: guard}).Gather()
	var text bytes.Buffer
	for _, family := range families {
		if err == nil {
			_, err = expfmt.MetricFamilyToText(&text, family)
		}
	}
	return text.Bytes(), err
}
