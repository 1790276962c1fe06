package registry

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tidemark-log/tidemark/internal/registry/client"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// secured returns a cluster of one whose users are admin, ann and bob.
func secured(t *testing.T, more props) *cluster {
	settings := props{
		"tidemark.schema.registry.listen":      ":8081",
		"tidemark.http.listen":                 ":8080",
		"listener.security.protocol.map":       "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms":              "PLAIN",
		"sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.mechanism.controller.protocol":   "PLAIN",
		"authorizer.class.name":                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                          "User:admin",
	}
	for _, listener := range []string{"plaintext", "controller"} {
		settings["listener.name."+listener+".plain.sasl.jaas.config"] = `org.apache.kafka.common.security.plain.PlainLoginModule required ` +
			`username="admin" password="admin-secret" user_admin="admin-secret" user_ann="ann-secret" user_bob="bob-secret";`
	}
	for key, value := range more {
		settings[key] = value
	}
	login := kgo.SASL(plain.Auth{User: "admin", Pass: "admin-secret"}.AsMechanism())
	return &cluster{testkit.Start(t, testkit.Options{Program: testkit.InMemory(), Roles: "x", Properties: settings, ClientOptions: []kgo.Opt{login}}), t}
}

func (u user) as(name string) user {
	u.name, u.password = name, name+"-secret"
	return u
}

func (c *cluster) allow(name string, acls *kadm.ACLBuilder) {
	results, err := c.admin().CreateACLs(testkit.Context(c.t), acls.Allow("User:"+name).AllowHosts("*"))
	testkit.Check(c.t, err)
	for _, r := range results {
		testkit.Check(c.t, r.Err)
	}
}

func onPrefix(prefix string, operations ...kadm.ACLOperation) *kadm.ACLBuilder {
	return kadm.NewACLs().Topics(prefix).ResourcePatternType(kadm.ACLPatternPrefixed).Operations(operations...)
}

func TestACLsGuardSubjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := secured(t, nil)
		local := c.from("127.0.0.1", "http://node1:8081")
		admin, ann, bob := local.as("admin"), local.as("ann"), local.as("bob")
		secret := admin.register("hr", `{"type":"fixed","name":"Salary","size":1}`)
		admin.expect(200, "", "PUT /config/shop-alias", `{"alias":"hr"}`)
		c.allow("ann", onPrefix(":subject:shop-", kadm.OpWrite, kadm.OpAlterConfigs))
		c.allow("bob", onPrefix(":subject:shop-", kadm.OpRead))
		c.allow("bob", onPrefix("h", kadm.OpAll)) // for topics, and so for no subject

		local.expect(401, "", "GET /subjects")
		wrong := ann
		wrong.password = "guess"
		wrong.expect(401, "", "GET /subjects")
		c.from("client", "http://node1:8081").as("admin").expect(403, "needs TLS", "GET /subjects")

		order := ann.register("shop-order", numbered(1))
		ann.expect(200, "", "PUT /config/shop-order", `{"compatibility":"FULL"}`)
		bob.expect(200, "f1", fmt.Sprint("GET /schemas/ids/", order.ID))
		bob.expect(403, "User:bob lacks the right WRITE on the topic resource ':subject:shop-order'", "POST /subjects/shop-order/versions", body(numbered(2)))
		for _, u := range []user{ann, bob} {
			u.expect(200, `["shop-order"]`, "GET /subjects")
			u.expect(200, `[{"subject":"shop-order"`, "GET /schemas")
			for _, path := range []string{"/schemas/ids/1", "/schemas/ids/1/schema", "/schemas/ids/1/versions", "/schemas/guids/" + secret.GUID} {
				u.expect(404, "40403", "GET "+path)
			}
			for _, request := range []string{
				"GET /subjects/hr/versions", "GET /subjects/hr/versions/1", "GET /subjects/none/versions/1", "GET /subjects/shop-alias/versions/1",
				"GET /subjects/hr/metadata", "GET /subjects/hr/versions/1/referencedby", "GET /config/hr", "GET /mode/hr",
				"POST /subjects/hr", "POST /subjects/hr/versions", "POST /subjects/shop-alias/versions", "POST /compatibility/subjects/hr/versions",
				"POST /subjects/:.c:shop-order/versions", "DELETE /subjects/shop-order", "DELETE /subjects/shop-order/versions/1",
				"PUT /config", "PUT /config/:.:", "PUT /config/:.c:", "PUT /mode", "DELETE /config", "DELETE /mode/hr",
			} {
				u.expect(403, "40301", request, body(`"int"`))
			}
			u.expect(403, "on the cluster", "PUT /mode/shop-new", `{"mode":"import"}`)
			u.expect(403, "on the cluster", "PUT /mode/shop-new", `{"mode":"\u0131mport"}`) // A dotless i has the capital I.
			for _, path := range []string{"/subjects/shop-new/versions", "/subjects/shop-order", "/compatibility/subjects/shop-order/versions"} {
				u.expect(403, "40301", "POST "+path, body(`"Salary"`, `"references":[{"name":"Salary","subject":"hr","version":1}]`))
			}
		}
		// The tidemark command's requests have the same rights.
		login, err := auth.NewClient(auth.Properties{Values: props{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
			"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="bob" password="bob-secret";`,
		}})
		testkit.Check(t, err)
		command := client.Client{Dialer: login.Dialer(c.Net.Host("client"), "test"), Cluster: c.kafka()}
		defer command.Close()
		_, err = command.Version(testkit.Context(t), "shop-order", 1, false)
		testkit.Check(t, err)
		if _, err = command.Version(testkit.Context(t), "hr", 1, false); err == nil || !strings.Contains(err.Error(), "User:bob lacks") {
			t.Errorf("the command got %v", err)
		}

		console := c.from("127.0.0.1", "http://node1:8080").as("bob")
		console.expect(200, `"total":1,`, "GET /api/subjects")
		console.expect(404, "There is no subject", "GET /api/subject?subject=hr")
	})
}

func TestTheRegistryHasTheClustersTLS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pem, err := testkit.SelfSigned()
		testkit.Check(t, err)
		path := filepath.Join(t.TempDir(), "node.pem")
		testkit.Check(t, os.WriteFile(path, pem, 0o600))
		c := secured(t, props{"tidemark.http.tls.enable": "true", "ssl.keystore.type": "PEM", "ssl.keystore.location": path})
		remote := c.from("client", "https://node1:8081")
		remote.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
		remote.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
		remote.expect(401, "", "GET /subjects")
		remote.as("admin").register("s", numbered(1))
	})
}
