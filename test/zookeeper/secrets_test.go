//go:build zookeeper

package zookeeper

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestSCRAMKeysAreClosedToStrangers(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	setPassword := func(user string) error {
		altered, err := s.admin.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "secret"}})
		return errors.Join(err, altered.Error())
	}
	if err := setPassword("ann"); !errors.Is(err, kerr.PolicyViolation) {
		t.Fatalf("a password with no digest to guard it: %v", err)
	}

	n := s.Node(1)
	n.Properties["tidemark.zookeeper.digest"] = "tidemark:secret"
	for _, user := range []string{"ann", "bob"} { // The second is for a controller that finds the znodes closed.
		testkit.Check(s.t, n.Stop(s.ctx))
		testkit.Check(s.t, s.Start(s.ctx))
		testkit.Eventually(s.t, func() error { return setPassword(user) })
	}
	const records = "/cluster/tidemark/records"
	if _, _, err := s.zk.Children(s.chroot + records); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("a stranger's listing: %v", err)
	}
	testkit.Check(s.t, n.Stop(s.ctx))
	delete(n.Properties, "tidemark.zookeeper.digest")
	s.refused(n, "tidemark.zookeeper.digest")

	testkit.Check(s.t, s.zk.AddAuth("digest", []byte("tidemark:secret")))
	names := slices.DeleteFunc(s.ls(records), func(name string) bool { return !strings.HasPrefix(name, "credential-") })
	if len(names) != 2 {
		t.Fatalf("the credentials are %v", names)
	}
	for _, name := range names {
		if acl, _, err := s.zk.GetACL(s.chroot + records + "/" + name); err != nil || len(acl) != 1 || acl[0].Scheme != "digest" {
			t.Errorf("%s is open to %v (%v)", name, acl, err)
		}
	}
}
