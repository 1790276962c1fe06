//go:build zookeeper

package mirror_test

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// kafkaUserZnode is what Kafka 3 stores for a password.
func kafkaUserZnode(t *testing.T, password string) []byte {
	salted, err := pbkdf2.Key(sha256.New, password, []byte("salt"), 4096, sha256.Size)
	testkit.Check(t, err)
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, text := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, `{"version":1,"config":{"SCRAM-SHA-256":"salt=%s,stored_key=%s,server_key=%s,iterations=4096"}}`,
		text([]byte("salt")), text(stored[:]), text(key("Server Key")))
}

func TestAUserFromKafkasZooKeeperLogsInAndGetsATokenThatZooKeeperKeeps(t *testing.T) {
	ensemble, err := testkit.StartZooKeeper(t.Context(), testkit.Options{Nodes: 1})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, ensemble.Close()) })
	connect := ensemble.Connect()
	server, _, _ := strings.Cut(connect, "/")
	conn, _, err := zk.Connect([]string{server}, time.Minute, zk.WithLogInfo(false))
	testkit.Check(t, err)
	defer conn.Close()
	for _, path := range []string{"/kafka", "/kafka/config", "/kafka/config/users", "/kafka/config/users/shop%40eu"} {
		_, err := conn.Create(path, kafkaUserZnode(t, "old"), 0, zk.WorldACL(zk.PermAll))
		testkit.Check(t, err)
	}

	var securedAt string
	c := testkit.Start(t, testkit.Options{
		Program: testkit.InProcess(), Nodes: 1,
		Properties: map[string]string{
			"zookeeper.connect": connect, "tidemark.zookeeper.digest": "tidemark:secret", "delegation.token.secret.key": "secret",
			"sasl.enabled.mechanisms": "SCRAM-SHA-256", "tidemark.anonymous.listeners": "PLAINTEXT",
		},
		Configure: func(n *testkit.Node) {
			securedAt, err = n.Reserve()
			testkit.Check(t, err)
			n.Properties["listeners"] += ",SASL_PLAINTEXT://" + securedAt
			n.Properties["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
		},
	})
	to, line := at(t, c.Addrs()), "users import --from-zookeeper "+server
	to.do(line).exits(1, "check the chroot")
	to.do(line+"/kafka").exits(0, "shop@eu SCRAM-SHA-256 4096 imported")
	to.do(line+"/kafka").exits(0, "kept")

	as := func(login scram.Auth) *kgo.Client {
		return testkit.Connect(t, []string{securedAt}, kgo.SASL(login.AsSha256Mechanism()))
	}
	token, err := kadm.NewClient(as(scram.Auth{User: "shop@eu", Pass: "old"})).CreateDelegationToken(testkit.Context(t), kadm.CreateDelegationToken{})
	testkit.Check(t, err)
	testkit.Check(t, c.Node(1).Stop(testkit.Context(t)))
	testkit.Check(t, c.Start(testkit.Context(t)))
	testkit.Check(t, as(scram.Auth{User: token.TokenID, Pass: base64.StdEncoding.EncodeToString(token.HMAC), IsToken: true}).Ping(testkit.Context(t)))
}
