package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// AuthorizerKey turns ACLs on or, with no value, off. Left out, it follows the cluster.
const AuthorizerKey = "authorizer.class.name"

const (
	standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	kafkaSecurity      = "org.apache.kafka.common.security."
	noPlugIn           = "Must be unset or one of Kafka's own: Tidemark cannot load Java classes."
)

func plugIn(classes ...string) field { return builtIn(new(bool), kmsg.ConfigTypeClass, classes...) }

func securityKeys(s *Security) []key {
	return []key{
		{AuthorizerKey, "", static,
			builtIn(&s.Authorizer, kmsg.ConfigTypeString, standardAuthorizer, "kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"),
			"`" + standardAuthorizer + "`, or ZooKeeper-era `kafka.security.authorizer.AclAuthorizer`, turns ACLs on. In a cluster that uses them, a broker must state it, if only with no value."},
		{"super.users", "", static, parsed(&s.SuperUsers, kmsg.ConfigTypeString, parseSuperUsers),
			"Principals that may do anything, separated by semicolons: `User:admin;User:node`."},
		{"allow.everyone.if.no.acl.found", "false", static, boolean(&s.AllowIfNoACL),
			"A resource with no ACL is open to all."},
		{"sasl.mechanism.inter.broker.protocol", "GSSAPI", static, word(&s.InterBrokerMechanism),
			"The SASL mechanism that brokers use among themselves."},
		{"sasl.mechanism.controller.protocol", "GSSAPI", static, word(&s.ControllerMechanism),
			"The SASL mechanism that nodes use with controllers."},
		{"tidemark.node.secret", "", static, rawSecret(),
			"The password by which nodes log in on a controller or inter-broker listener that asks for no login. The same on every node."},
		{"tidemark.anonymous.listeners", "", static, rawList(),
			"Controller and inter-broker listeners that serve anybody, although clients must log in on another."},
		{"tidemark.jaas.file", "", static, word(&s.JAASFile),
			"A JAAS file whose `KafkaServer` section stands in for `sasl.jaas.config`. Unset, `-Djava.security.auth.login.config` in `KAFKA_OPTS`."},
		{"tidemark.authentication.timeout.ms", "10000", static, millis(&s.AuthenticationTimeout, i32, 1),
			"The time that a connection has to authenticate."},
		{"sasl.server.max.receive.size", "524288", static, number(&s.MaxUnauthenticatedBytes, i32, 1),
			"The largest request before authentication."},
		{"connection.failed.authentication.delay.ms", "100", static, millis(&s.FailedAuthenticationDelay, i32, 0),
			"The pause before a failed authentication is answered."},
		{"delegation.token.secret.key", "", static, rawSecret(),
			"Turns delegation tokens on, and makes their passwords. The same on every broker."},
		{"delegation.token.master.key", "", static, rawSecret(), "The older name of `delegation.token.secret.key`."},
		{"delegation.token.max.lifetime.ms", "604800000", static, rawNumber(i64, 1), "The age beyond which no token can be renewed."},
		{"delegation.token.expiry.time.ms", "86400000", static, rawNumber(i64, 1), "How long a token lasts without a renewal."},
		{"quota.window.size.seconds", "1", static, duration(&s.QuotaWindow, time.Second, i32, 1),
			"The length of one quota window."},
		{"quota.window.num", "11", static, number(&s.QuotaWindows, i32, 1),
			"The windows over which a quota is averaged."},
		{"principal.builder.class", "", perListener, plugIn(kafkaSecurity + "authenticator.DefaultKafkaPrincipalBuilder"), noPlugIn},
		{"create.topic.policy.class.name", "", static, plugIn(), noPlugIn},
		{"alter.config.policy.class.name", "", static, plugIn(), noPlugIn},
		{"client.quota.callback.class", "", static, plugIn(), noPlugIn},
		{"security.providers", "", static, plugIn(), noPlugIn},
	}
}

func parseSuperUsers(text string) ([]string, error) {
	users := split(text, ";")
	for _, user := range users {
		if !strings.Contains(user, ":") || strings.Contains(user, ",User:") || strings.Contains(user, " User:") {
			return nil, fmt.Errorf("write %q as User:name, with semicolons between users", user)
		}
	}
	return users, nil
}

func tlsKeys() []key {
	storeType := func() field { return choice(new(string), anyCase("JKS", "PKCS12", "PEM")) }
	return []key{
		{"ssl.keystore.type", "JKS", perListener, storeType(), "`JKS`, `PKCS12` or `PEM`."},
		{"ssl.keystore.location", "", perListener, rawText(), "The file with this node's key and certificate."},
		{"ssl.keystore.password", "", perListener, rawSecret(), "The password of that file."},
		{"ssl.key.password", "", perListener, rawSecret(), "The password of the key in it."},
		{"ssl.keystore.key", "", perListener, rawSecret(), "The key itself, in PEM."},
		{"ssl.keystore.certificate.chain", "", perListener, rawSecret(), "The certificates themselves, in PEM."},
		{"ssl.truststore.type", "JKS", perListener, storeType(), "`JKS`, `PKCS12` or `PEM`."},
		{"ssl.truststore.location", "", perListener, rawText(), "The file with the trusted authorities."},
		{"ssl.truststore.password", "", perListener, rawSecret(), "The password of that file."},
		{"ssl.truststore.certificates", "", perListener, rawSecret(), "The trusted authorities themselves, in PEM."},
		{"ssl.client.auth", "none", perListener, choice(new(string), anyCase("none", "requested", "required")),
			"Whether clients show a certificate: `none`, `requested` or `required`."},
		{"ssl.principal.mapping.rules", "DEFAULT", perListener, rawText(), "Rules that turn a certificate's subject into a user's name."},
		{"ssl.enabled.protocols", "TLSv1.2,TLSv1.3", perListener, rawList(), "The TLS versions allowed."},
		{"ssl.cipher.suites", "", perListener, rawList(), "The cipher suites allowed."},
		{"ssl.endpoint.identification.algorithm", "https", perListener, rawText(), "Empty skips the check of other nodes' host names."},
		{"ssl.engine.factory.class", "", perListener, plugIn(kafkaSecurity + "ssl.DefaultSslEngineFactory"), noPlugIn},
	}
}

func saslKeys() []key {
	const oauth = kafkaSecurity + "oauthbearer."
	return []key{
		{"sasl.enabled.mechanisms", "GSSAPI", perListener, rawList(),
			"Some of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` and `GSSAPI`."},
		{"sasl.jaas.config", "", perListener, rawSecret(),
			"A mechanism's users and this node's own login, under `listener.name.<listener>.<mechanism>.`."},
		{"connections.max.reauth.ms", "0", perListener, rawNumber(i64, 0), "Clients authenticate again after this long. 0 means never."},
		{"sasl.kerberos.service.name", "", perListener, rawText(), "The first part of the nodes' Kerberos principals, such as `kafka`."},
		{"sasl.kerberos.principal.to.local.rules", "DEFAULT", perListener, rawText(), "Rules that turn a Kerberos principal into a user's name."},
		{"tidemark.kerberos.config", "", perListener, rawText(), "The `krb5.conf` file. Unset, `KRB5_CONFIG` or `/etc/krb5.conf`."},
		{"sasl.oauthbearer.jwks.endpoint.url", "", perListener, rawText(), "The address of the keys that sign tokens."},
		{"sasl.oauthbearer.jwks.endpoint.refresh.ms", "3600000", perListener, rawNumber(i64, 1), "How often those keys are fetched."},
		{"sasl.oauthbearer.expected.issuer", "", perListener, rawText(), "The issuer that a token must name."},
		{"sasl.oauthbearer.expected.audience", "", perListener, rawList(), "The audiences of which a token must name one."},
		{"sasl.oauthbearer.allow.unverified.issuer", "false", perListener, rawFlag(), "Allows no expected issuer."},
		{"sasl.oauthbearer.allow.unverified.audience", "false", perListener, rawFlag(), "Allows no expected audience."},
		{"sasl.oauthbearer.sub.claim.name", "sub", perListener, rawText(), "The claim that holds the user's name."},
		{"sasl.oauthbearer.clock.skew.seconds", "30", perListener, rawNumber(i32, 0), "The leeway on a token's times."},
		{"sasl.oauthbearer.token.endpoint.url", "", perListener, rawText(), "Where this node gets its own token."},
		{"sasl.oauthbearer.client.credentials.client.id", "", perListener, rawText(), "The client id for that."},
		{"sasl.oauthbearer.client.credentials.client.secret", "", perListener, rawSecret(), "The client secret for that."},
		{"sasl.oauthbearer.scope", "", perListener, rawText(), "The scope asked for."},
		{"sasl.oauthbearer.header.urlencode", "false", perListener, rawFlag(), "URL-encodes the client id and secret, as RFC 6749 asks."},
		{"sasl.oauthbearer.jwt.validator.class", "", perListener, plugIn(oauth+"DefaultJwtValidator", oauth+"BrokerJwtValidator"), noPlugIn},
		{"sasl.server.callback.handler.class", "", perListener, plugIn(
			oauth+"OAuthBearerValidatorCallbackHandler", oauth+"secured.OAuthBearerValidatorCallbackHandler",
			kafkaSecurity+"plain.internals.PlainServerCallbackHandler", kafkaSecurity+"scram.internals.ScramServerCallbackHandler"), noPlugIn},
	}
}
