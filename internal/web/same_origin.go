package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentSecurityPolicy lets a page run only this server's own files, and never text as markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// sameOrigin keeps other web sites from reading the routes or posting to them.
func (s *Server) sameOrigin(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		switch host := (&url.URL{Host: r.Host}).Hostname(); {
		case !s.allowsHost(host):
			http.Error(w, fmt.Sprintf("This node does not answer to the name %q. Add it to tidemark.http.allowed.hosts.", host), http.StatusForbidden)
		case fromAnotherSite(r) && r.URL.Path != "/":
			http.Error(w, "Other sites may only link to the console.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// allowsHost stops DNS rebinding, in which a site points its own name at this
// address, and so passes for the same origin.
func (s *Server) allowsHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	same := func(name string) bool { return strings.EqualFold(name, strings.TrimSuffix(host, ".")) }
	return same("localhost") || slices.ContainsFunc(s.options.Hosts, same)
}

func fromAnotherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "cross-site" || site == "same-site"
}
