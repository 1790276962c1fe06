package api

import "testing"

func TestAlternateSpellingKeepsTheHostAndItsCertificate(t *testing.T) {
	const expanded = "fd00:0000:0000:0000:0000:0000:0000:0001"
	for _, tc := range []struct{ host, plain, tls string }{
		{"kafka-1.example.com", "kafka-1.example.coM", "kafka-1.example.coM"},
		{"KAFKA1", "KAFKa1", "KAFKa1"},
		{"10.0.0.1", "::ffff:10.0.0.1", "10.0.0.1"},
		{"fd00::1", expanded, expanded},
		{expanded, "fd00::1", "fd00::1"},
		{"", "", ""},
	} {
		if plain, tls := alternateSpelling(tc.host, false), alternateSpelling(tc.host, true); plain != tc.plain || tls != tc.tls {
			t.Errorf("%q became %q, and %q under TLS; want %q and %q", tc.host, plain, tls, tc.plain, tc.tls)
		}
	}
}
