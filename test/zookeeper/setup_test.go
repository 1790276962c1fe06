//go:build zookeeper

package zookeeper

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestANodeInTheWrongPlaceIsRefused(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	first := s.Node(1)
	second, err := s.Add(s.ctx)
	testkit.Check(s.t, err)

	second.Properties["node.id"] = "1"
	s.refused(second, "broker 1 is already running at "+first.Addr)
	s.create("unharmed", 1)

	testkit.Check(s.t, second.Wipe(s.ctx))
	second.Properties["zookeeper.connect"] = s.connect + "-neighbour/nested"
	testkit.Check(s.t, second.Start())
	s.prints("topics --create --topic unharmed --zookeeper "+s.connect+"-neighbour/nested", "Created")

	testkit.Check(s.t, first.Stop(s.ctx))
	first.Properties["zookeeper.connect"] = s.connect + "-neighbour/nested"
	s.refused(first, "holds cluster")
	first.Properties["zookeeper.connect"] = s.connect + "/mistyped"
	s.refused(first, "holds no cluster")
	s.gone("/mistyped")

	first.Properties["zookeeper.connect"], first.Properties["zookeeper.connection.timeout.ms"] = s.nowhere, "300"
	s.refused(first, "ZooKeeper at "+s.nowhere+" does not answer")
}

func TestKafkasChrootIsLeftUntouched(t *testing.T) {
	t.Parallel()
	s := prepare(t, shared, testkit.Options{Nodes: 1})
	for _, path := range []string{"", "/brokers", "/brokers/ids", "/brokers/topics", "/cluster"} {
		testkit.Eventually(s.t, func() error {
			_, err := s.zk.Create(s.chroot+path, nil, 0, zk.WorldACL(zk.PermAll))
			return err
		})
	}
	s.put("/cluster/id", `{"version":"1","id":"MkU3OEVBNTcwNTJENDM2Qg"}`)
	s.put("/controller_epoch", "7")
	stats := func() (all []zk.Stat) {
		for _, path := range []string{"", "/brokers", "/brokers/ids", "/cluster", "/cluster/id", "/controller_epoch"} {
			_, stat := s.get(path)
			all = append(all, *stat)
		}
		return all
	}
	before := stats()
	s.refused(s.Node(1), "holds an Apache Kafka cluster")
	s.fails("migrate-to-raft "+filepath.Join(s.Node(1).Dir, "server.properties")+" "+s.file("raft.properties", "log.dirs="+s.Node(1).Data), "Apache Kafka")
	if !slices.Equal(stats(), before) {
		t.Error("Kafka's znodes have changed")
	}
}

func TestCommandsFindTheBrokers(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 2})
	at := " --zookeeper " + s.connect
	s.prints("topics --create --if-not-exists --topic orders --replica-assignment 1:2"+at, "")
	s.prints("configs --alter --topic orders --add-config retention.ms=777777"+at, "")
	s.prints("topics --describe --topic orders"+at, "retention.ms=777777")
	plan := s.file("plan.json", `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[2,1]}]}`)
	s.prints("reassign-partitions --execute --reassignment-json-file "+plan+at, "")
	// Unless the partition is named, a broker that has yet to hear of the move finds nothing to elect.
	s.prints("leader-election --election-type preferred --topic orders --partition 0"+at, "")
	s.holds("/brokers/topics/orders/partitions/0/state", `{"version":1,"leader":2,*`)
	s.prints("status --bootstrap-server "+s.Bootstrap(), "ZooKeeper")

	testkit.Eventually(s.t, func() error { return s.command(false, "topics --list"+at+"/empty", "no broker is registered") })
	s.fails("topics --list --bootstrap-server "+s.Bootstrap()+at, "not both")
	s.fails("topics --list"+at+","+s.connect, "chroot once")
	s.fails("topics --list --zookeeper=", "empty")
}

// The log ends come over connections of their own, which must start from ZooKeeper too.
func TestAnUncleanElectionThroughZooKeeperShowsWhereLogsEnd(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 2, Properties: map[string]string{"min.insync.replicas": "1"}})
	s.create("orders", 1, 2)
	testkit.Write(s.t, s.client, "orders", "A", "B")
	testkit.Check(s.t, s.Node(2).Stop(s.ctx))
	testkit.Write(s.t, s.client, "orders", "only on 1")
	testkit.Check(s.t, s.Node(1).Stop(s.ctx))
	testkit.Check(s.t, s.Node(2).Start())

	elect := "leader-election --election-type unclean --topic orders --zookeeper " + s.connect
	s.prints(elect+" --dry-run", "The log of broker 2 ends at offset 2.")
	testkit.Check(s.t, s.command(true, elect+" --yes", "Successfully completed"))
	testkit.Write(s.t, s.client, "orders", "C")
	s.expect("orders", "A", "B", "C")
}

func TestTLSAndRestrictedZnodes(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	s.create("older", 1)
	n := s.Node(1)
	testkit.Check(s.t, n.Stop(s.ctx))
	tls := map[string]string{"zookeeper.ssl.client.enable": "true", "zookeeper.connect": secureAddr + s.chroot}
	for _, store := range []string{"keystore", "truststore"} {
		tls["zookeeper.ssl."+store+".location"], tls["zookeeper.ssl."+store+".type"] = keystore, "PEM"
	}
	maps.Copy(n.Properties, tls)
	n.Properties["zookeeper.set.acl"], n.Properties["tidemark.zookeeper.digest"] = "true", "tidemark:secret"
	testkit.Check(s.t, s.Start(s.ctx))
	// A controller that a rolling change has yet to reach must not undo it.
	testkit.Check(s.t, n.Stop(s.ctx))
	delete(n.Properties, "zookeeper.set.acl")
	testkit.Check(s.t, s.Start(s.ctx))
	s.create("newer", 1)

	for _, path := range []string{"", "/controller_epoch", "/brokers/ids", "/admin", "/brokers/topics/older/partitions/0/state", "/brokers/topics/newer"} {
		s.holds(path, "*")
		if _, err := s.zk.Set(s.chroot+path, nil, -1); !errors.Is(err, zk.ErrNoAuth) {
			t.Errorf("a stranger's write to %q: %v", path, err)
		}
	}
	for _, path := range []string{"/cluster/tidemark/records", "/cluster/tidemark/records/broker-1", "/config/brokers/<default>"} {
		if _, _, err := s.zk.Get(s.chroot + path); !errors.Is(err, zk.ErrNoAuth) {
			t.Errorf("a stranger's read of %s: %v", path, err)
		}
	}
	s.prints("topics --list --zookeeper "+secureAddr+s.chroot+" --zk-tls-config-file "+s.file("tls.properties", properties(tls)), "newer")

	testkit.Check(s.t, n.Stop(s.ctx))
	n.Properties["tidemark.zookeeper.digest"] = "tidemark:wrong"
	s.refused(n, "ZooKeeper denies this node access")

	stranger, err := testkit.SelfSigned()
	testkit.Check(s.t, err)
	n.Properties["zookeeper.ssl.truststore.location"], n.Properties["zookeeper.connection.timeout.ms"] = s.file("stranger.pem", string(stranger)), "5000"
	s.refused(n, "certificate")
}

func properties(values map[string]string) string {
	var text strings.Builder
	for key, value := range values {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	return text.String()
}

func TestMigrationToRaft(t *testing.T) {
	s := start(t, testkit.Options{})
	s.create("orders", 2, 3, 1)
	testkit.Write(s.t, s.client, "orders", "A", "B")
	s.prints("configs --alter --topic orders --add-config retention.ms=777777 --zookeeper "+s.connect, "")
	before, err := s.admin.Metadata(s.ctx, "orders")
	testkit.Check(s.t, err)

	var voters []string
	for _, n := range s.Nodes {
		n.ControllerAddr, err = n.Reserve()
		testkit.Check(s.t, err)
		voters = append(voters, fmt.Sprint(n.ID, "@", n.ControllerAddr))
	}
	onRaft := func(n *testkit.Node) map[string]string {
		p := maps.Clone(n.Properties)
		delete(p, "zookeeper.connect")
		p["process.roles"], p["controller.listener.names"], p["controller.quorum.voters"] = "broker,controller", "CONTROLLER", strings.Join(voters, ",")
		p["listeners"] += ",CONTROLLER://" + n.ControllerAddr
		return p
	}
	old := s.file("old.properties", properties(s.Node(2).Properties))
	migrate := "migrate-to-raft " + old + " " + s.file("new.properties", properties(onRaft(s.Node(2))))
	s.fails(migrate, "is still registered")
	for _, n := range s.Nodes {
		testkit.Check(s.t, n.Stop(s.ctx))
	}
	s.fails("migrate-to-raft "+old+" "+s.file("bad.properties", "log.dirs="+old), "not a directory")
	s.holds("/cluster/tidemark", `{"version":2}`)
	s.prints(migrate, "Moved cluster "+before.Cluster)
	s.prints(migrate, "with 1 topic and")
	s.refused(s.Node(1), "has moved")

	for _, n := range s.Nodes {
		n.Properties = onRaft(n)
	}
	testkit.Check(s.t, s.Start(s.ctx))
	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	testkit.Write(s.t, s.client, "orders", "C")
	s.expect("orders", "A", "B", "C")
	s.prints("topics --describe --topic orders --bootstrap-server "+s.Bootstrap(), "retention.ms=777777")
	after, err := s.admin.Metadata(s.ctx, "orders")
	testkit.Check(s.t, err)
	if after.Cluster != before.Cluster || after.Topics["orders"].ID != before.Topics["orders"].ID {
		t.Errorf("the ids have changed from %+v to %+v", before, after)
	}
	s.fails(migrate, "already holds a metadata log")
}
