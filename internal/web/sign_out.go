package web

import "net/http"

// signedOutUser, with no password, is what a browser sends once it has signed out.
const signedOutUser = "signed-out"

// signOut makes a browser forget a password, for which HTTP Basic has no way of its own. It
// challenges the page until that logs in as signedOutUser, which the browser then keeps in
// place of the real login. No route takes that one.
func signOut(w http.ResponseWriter, r *http.Request) {
	switch {
	case signedOut(r):
		w.WriteHeader(http.StatusNoContent)
	case r.TLS == nil && !isLoopback(r.RemoteAddr):
		http.Error(w, "Nobody is logged in from another machine without TLS.", http.StatusForbidden)
	default:
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func signedOut(r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	return user == signedOutUser && password == ""
}
