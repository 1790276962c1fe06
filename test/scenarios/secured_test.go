package scenarios

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// TestSecured runs the failover scenarios again with TLS, SCRAM and ACLs on. Their
// clients are a user whose password and rights are in the metadata.
func TestSecured(t *testing.T) {
	t.Parallel()
	t.Run("LeaderDies", TestTheNextInSyncReplicaTakesOverWithoutLossOrDuplicate)
	if testing.Short() {
		return
	}
	t.Run("FollowerStops", TestAStoppedFollowerLeavesTheISRAndCatchesUp)
	t.Run("OldLeaderReturns", TestAnOldLeaderDropsWhatNobodyCopied)
	t.Run("ControllerDies", TestAnotherControllerTakesOver)
	t.Run("ControllerIsDeposed", TestADeposedControllerChangesNothing)
	t.Run("EveryReplicaCrashes", TestAfterCrashesAnEligibleReplicaThatLostNothingLeads)
	t.Run("AllBrokersDie", TestEverythingOutlivesTheDeathOfAllBrokers)
	t.Run("RollingRestart", TestARollingRestartFailsNoWrite)
}

type securityKey struct{}

// securityOf returns how the clients of a scenario prove themselves, if they must.
func securityOf(ctx context.Context) auth.Client {
	security, _ := ctx.Value(securityKey{}).(auth.Client)
	return security
}

// startCluster starts the scenario's cluster, which is secured under TestSecured.
func (s *scenario) startCluster(config tidemarktest.Config) {
	s.t.Helper()
	if !strings.HasPrefix(s.t.Name(), "TestSecured/") {
		s.Cluster = tidemarktest.Start(s.t, config)
		return
	}
	ca := authtest.NewAuthority(s.t)
	config.Settings = authtest.Merge(config.Settings, ca.Secured(s.t), map[string]string{"tidemark.zookeeper.digest": "tidemark:secret"})
	s.Cluster = tidemarktest.Start(s.t, config)
	logIn := func(user string) {
		security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, user)})
		testkit.Check(s.t, err)
		s.ctx = context.WithValue(s.ctx, securityKey{}, security)
	}

	logIn("node")
	admin := kadm.NewClient(s.client())
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("*").Groups("*").Operations(kadm.OpAll), kadm.NewACLs().Clusters().Operations(kadm.OpAlter),
	} {
		_, err := admin.CreateACLs(s.ctx, acls.Allow("User:app").ResourcePatternType(kadm.ACLPatternLiteral))
		testkit.Check(s.t, err)
	}
	_, err := admin.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: authtest.Password("app")}})
	testkit.Check(s.t, err)

	logIn("app")
	for _, address := range s.Addrs() { // A broker that knows the user knows the ACLs, which came first.
		testkit.Eventually(s.t, func() error {
			conn, err := s.dialer().Dial(s.ctx, address)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	if code := ask[*kmsg.ListConfigResourcesResponse](s, 1, &kmsg.ListConfigResourcesRequest{}).ErrorCode; !errors.Is(kerr.ErrorForCode(code), kerr.ClusterAuthorizationFailed) {
		s.t.Fatal("ACLs are not enforced")
	}
}

func (s *scenario) dialer() wire.Dialer { return securityOf(s.ctx).Dialer(wire.TCP(), "scenario") }
