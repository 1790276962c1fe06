package config

import "regexp"

var (
	urlLogin = regexp.MustCompile(`://(?:[^/\s":?]*:[^\s"?]*|[^/\s"]*)@`)  // An AWS secret key may have slashes.
	urlQuery = regexp.MustCompile(`(://[^\s"?]*\?)(?:[^\s"\\]|\\[^\s"])+`) // In a quoted text, \" ends it.
)

// HideURLSecrets blanks the logins and queries of the URLs in a text. They can hold a
// secret under a key that is not Sensitive.
func HideURLSecrets(text string) string {
	return urlQuery.ReplaceAllString(urlLogin.ReplaceAllString(text, "://[hidden]@"), "${1}[hidden]")
}
