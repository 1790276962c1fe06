package schemas

import (
	"net/http"
	"strings"

	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// Audit records a call of the API that changed something, or was refused.
func Audit(log *audit.Log, user *auth.Identity, method, path string, status int) {
	by, resource := audit.Actor{User: user.User, Host: user.Host}, "Registry:"+path
	route, _, _ := strings.Cut(path, "?")
	switch route = strings.TrimRight(route, "/"); {
	case status == http.StatusForbidden:
		log.RefusedHTTP(by, method, resource, "")
	case status != http.StatusOK:
	case method == http.MethodPut || method == http.MethodDelete:
		log.Changed(by, method, resource, "")
	case method == http.MethodPost && strings.HasSuffix(route, "/versions") && !strings.Contains(route, "/compatibility/subjects/"):
		log.ChangedOrRepeated(by, method, resource, "") // Each producer registers its schema anew.
	}
}
