//go:build unix

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestInitWritesASecuredCluster(t *testing.T) {
	t.Parallel()
	sh, out, first := shell{t: t}, t.TempDir(), testutil.PortRange(t)
	at := func(offset int) string { return fmt.Sprint("127.0.0.1:", first+offset) }
	sh.run("init --hosts "+strings.Join([]string{at(0), at(2), at(4)}, ","), "--out", out, "--data", t.TempDir()).ok("admin.properties")
	for _, name := range []string{"server-1.properties", "server-2.properties", "server-3.properties", "admin.properties", "ca.key"} {
		if info, err := os.Stat(filepath.Join(out, name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is not secret: %v, %v", name, info, err)
		}
	}
	var nodes []*job
	for id := 1; id <= 3; id++ {
		nodes = append(nodes, sh.start("server", filepath.Join(out, fmt.Sprintf("server-%d.properties", id))))
	}
	for _, n := range nodes {
		n.await("is ready")
	}

	adminFile := filepath.Join(out, "admin.properties")
	admin := " --command-config " + adminFile
	sh.run("topics --create --topic orders --replication-factor 3" + admin).ok()
	sh.piping("hello\n").run("produce --topic orders" + admin).ok()
	sh.run("consume --topic orders --from-beginning --max-messages 1" + admin).prints("hello\n")

	// A user has no right until it is granted one.
	login := `sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="%s" password="secret";`
	sh.piping("secret\n").run("users set-password ann" + admin).ok()
	settings, err := os.ReadFile(adminFile)
	testkit.Check(t, err)
	ann := sh.file("ann.properties", string(settings)+fmt.Sprintf(login, "ann"))
	sh.until("consume --topic orders --from-beginning --max-messages 1 --command-config "+ann, "TOPIC_AUTHORIZATION_FAILED")

	trust := "ssl.truststore.location=" + filepath.Join(out, "ca.pem") + "\n"
	for _, stranger := range []string{
		"", trust + "security.protocol=SSL",
		trust + "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n" + fmt.Sprintf(login, "admin"),
	} {
		values, err := config.ReadProperties(sh.file("stranger.properties", stranger))
		testkit.Check(t, err)
		security, err := auth.NewClient(auth.Properties{Values: values})
		testkit.Check(t, err)
		for offset := range 6 {
			peer := wire.NewPeer(security.Dialer(wire.TCP(), "stranger"), at(offset))
			_, described := peer.Do(testkit.Context(t), &kmsg.DescribeClusterRequest{})
			_, followed := peer.Call(testkit.Context(t), apikey.FollowMetadata, 0, []byte("{}"))
			if peer.Close(); described == nil || followed == nil || wire.IsRefused(described) {
				t.Errorf("%s, to a stranger with %q: %v, %v", at(offset), stranger, described, followed)
			}
		}
	}
}
