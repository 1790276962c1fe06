package authtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Authorizer is the value of authorizer.class.name that turns ACLs on.
const Authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

// Secret is part of every password, so that a test can look for leaks.
const Secret = "hush-hush"

// Password returns the password of a user.
func Password(user string) string { return user + "-" + Secret }

// JAAS returns a value for sasl.jaas.config that logs in as user, and lets in
// that user and the others.
func JAAS(mechanism, user string, others ...string) string {
	const prefix = "org.apache.kafka.common.security."
	module := "scram.ScramLoginModule"
	switch mechanism {
	case "OAUTHBEARER":
		return fmt.Sprintf("%soauthbearer.OAuthBearerLoginModule required clientId=%q clientSecret=%q;", prefix, user, Password(user))
	case "PLAIN":
		module = "plain.PlainLoginModule"
	}
	line := fmt.Sprintf("%s%s required username=%q password=%q", prefix, module, user, Password(user))
	for _, name := range append([]string{user}, others...) {
		line += fmt.Sprintf(" user_%s=%q", name, Password(name))
	}
	return line + ";"
}

// Secured returns settings that put TLS, SCRAM-SHA-512 and ACLs on the listeners
// PLAINTEXT and CONTROLLER of nodes at 127.0.0.1. The nodes are the super user
// "node", and the given users can log in too.
func (a *Authority) Secured(t testing.TB, users ...string) map[string]string {
	const mechanism = "SCRAM-SHA-512"
	return map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL",
		"ssl.keystore.type":              "PEM",
		"ssl.keystore.location":          File(t, a.Issue("node", "127.0.0.1").PEM()),
		"ssl.truststore.type":            "PEM",
		"ssl.truststore.location":        a.File,

		"sasl.enabled.mechanisms":                                 mechanism,
		"sasl.mechanism.inter.broker.protocol":                    mechanism,
		"sasl.mechanism.controller.protocol":                      mechanism,
		"listener.name.plaintext.scram-sha-512.sasl.jaas.config":  JAAS(mechanism, "node", users...),
		"listener.name.controller.scram-sha-512.sasl.jaas.config": JAAS(mechanism, "node"),

		"authorizer.class.name": Authorizer,
		"super.users":           "User:node",
	}
}

// Client returns the properties of a client that logs in over TLS.
func (a *Authority) Client(mechanism, user string) map[string]string {
	return map[string]string{
		"security.protocol": "SASL_SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": a.File,
		"sasl.mechanism": mechanism, "sasl.jaas.config": JAAS(mechanism, user),
	}
}

// Merge returns the settings of all, of which later ones win.
func Merge(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, settings := range all {
		maps.Copy(merged, settings)
	}
	return merged
}

// PropertiesFile writes settings as Merge combines them, and returns the path.
func PropertiesFile(t testing.TB, all ...map[string]string) string {
	var text strings.Builder
	settings := Merge(all...)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s=%s\n", key, settings[key])
	}
	return File(t, text.String())
}
