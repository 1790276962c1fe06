package testkit

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/security/certs"
)

// SelfSigned returns a key and its certificate for 127.0.0.1, as PEM.
func SelfSigned() ([]byte, error) {
	template := certs.Template("testkit", "127.0.0.1")
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	id, err := certs.Issue(template, nil)
	if err != nil {
		return nil, err
	}
	return id.PEM(), nil
}
