//go:build zookeeper

package zookeeper

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestTheZnodesAreKafkas(t *testing.T) {
	s := start(t, testkit.Options{Properties: map[string]string{"broker.rack": "a"}})
	s.create("orders", 2, 3, 1)
	testkit.Write(s.t, s.client, "orders", "A")
	s.prints("configs --alter --topic orders --add-config retention.ms=12345 --zookeeper "+s.connect, "")
	topics, err := s.admin.ListTopics(s.ctx, "orders")
	testkit.Check(s.t, err)
	brokers, err := s.admin.BrokerMetadata(s.ctx)
	testkit.Check(s.t, err)

	s.holds("/cluster/id", `{"version":"1","id":"`+brokers.Cluster+`"}`)
	s.holds("/controller", `{"version":2,"brokerid":*,"timestamp":"*","kraftControllerEpoch":-1}`)
	_, port, _ := strings.Cut(s.Node(2).Addr, ":")
	s.holds("/brokers/ids/2", `{"version":5,"host":"127.0.0.1","port":`+port+`,"endpoints":["PLAINTEXT://`+s.Node(2).Addr+`"],`+
		`"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"jmx_port":-1,"timestamp":"*","features":{},"rack":"a",*}`)
	s.holds("/brokers/topics/orders", `{"version":3,"topic_id":"`+metadata.FormatID(topics["orders"].ID)+
		`","partitions":{"0":[2,3,1]},"adding_replicas":{},"removing_replicas":{}}`)
	s.holds("/brokers/topics/orders/partitions/0/state", `{"version":1,"leader":2,"leader_epoch":0,"controller_epoch":1,"isr":[*]}`)
	s.holds("/config/topics/orders", `{"version":1,"config":{"retention.ms":"12345"}}`)
	s.holds("/config/brokers/<default>", `{"version":1,"config":{"min.insync.replicas":"2"}}`)
	s.holds("/latest_producer_id_block", `{"version":1,"broker":*,"block_start":"0","block_end":"999"}`)

	// Another of its threads prints that it has connected, in the middle of the list unless the command waits for that.
	listing := testkit.Run(t, testkit.Command(s.ctx, "/usr/share/zookeeper/bin/zkCli.sh", "-waitforconnection", "-server", s.connect, "ls", "/")).OK(t)
	if want := "[admin, brokers, cluster, config, consumers, controller, controller_epoch, isr_change_notification, " +
		"latest_producer_id_block, log_dir_event_notification]"; !strings.Contains(listing, want) {
		t.Errorf("zkCli.sh lists:\n%s", listing)
	}
	testkit.Check(s.t, s.Node(1).Stop(s.ctx))
	s.gone("/brokers/ids/1")
}

func TestAdminZnodesMoveElectAndDelete(t *testing.T) {
	s := start(t, testkit.Options{})
	s.create("orders", 1, 2)
	s.create("slow", 1, 2)
	testkit.Write(s.t, s.client, "orders", "A")

	testkit.Check(s.t, s.Node(3).Stop(s.ctx))
	const slow = `{"topic":"slow","partition":0,"replicas":[2,3]}`
	s.put("/admin/reassign_partitions", `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[2,1]},`+slow+
		`,{"topic":"unknown","partition":0,"replicas":[1]}]}`)
	s.holds("/admin/reassign_partitions", `{"version":1,"partitions":[`+slow+`]}`)
	s.holds("/brokers/topics/slow", `*"partitions":{"0":[2,3,1]},"adding_replicas":{"0":[3]},"removing_replicas":{"0":[1]}}`)
	s.reelect()
	testkit.Check(s.t, s.Start(s.ctx))
	s.gone("/admin/reassign_partitions")
	s.holds("/brokers/topics/slow", `*"partitions":{"0":[2,3]},"adding_replicas":{},"removing_replicas":{}}`)

	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	s.put("/admin/preferred_replica_election", `{"version":1,"partitions":[{"topic":"orders","partition":0}]}`)
	s.gone("/admin/preferred_replica_election")
	s.holds("/brokers/topics/orders/partitions/0/state", `{"version":1,"leader":2,*`)
	s.expect("orders", "A")

	s.put("/admin/delete_topics/slow", "")
	s.put("/admin/delete_topics/unknown", "")
	for _, path := range []string{"/admin/delete_topics/slow", "/admin/delete_topics/unknown", "/brokers/topics/slow", "/config/topics/slow"} {
		s.gone(path)
	}
	s.create("slow", 3)
	testkit.Write(s.t, s.client, "slow", "again")
}

func TestTheZnodesAreTheSourceOfTruth(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	s.create("orders", 1)
	describe := "configs --describe --topic orders --zookeeper " + s.connect
	s.put("/config/topics/orders", `{"version":1,"config":{"retention.ms":"111111"}}`)
	s.reelect()
	s.prints(describe, "retention.ms=111111")

	notify := func(settings string) {
		s.put("/config/topics/orders", settings)
		s.put("/config/changes/config_change_0000000001", `{"version":2,"entity_path":"topics/orders"}`)
		s.gone("/config/changes/config_change_0000000001")
	}
	const valid = `{"version":1,"config":{"retention.ms":"222222"}}`
	notify(valid)
	s.prints(describe, "retention.ms=222222")
	for _, invalid := range []string{`{"version":1,"config":{"retention.ms":"soon"}}`, `{`} {
		notify(invalid)
		s.holds("/config/topics/orders", valid)
	}
}

func TestNonsenseInZnodesHarmsNothing(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	s.create("orders", 1)
	testkit.Write(s.t, s.client, "orders", "A")
	for _, path := range []string{"/admin/reassign_partitions", "/admin/preferred_replica_election", "/config/changes/x"} {
		for _, text := range []string{"", "{not json", "null", `{"partitions":[{"topic":"orders"}]}`,
			`{"partitions":[{"topic":"orders","partition":0}]}`, `{"partitions":[{"topic":"orders","partition":-7,"replicas":[9,9]}]}`} {
			s.put(path, text)
			s.gone(path)
		}
		s.logged(s.Node(1), s.chroot+path+": invalid character")
	}
	if _, epoch := s.controller(0); epoch != 1 {
		t.Errorf("the controller's epoch has risen to %d", epoch)
	}

	spoilt := []string{"/brokers/topics/orders", "/brokers/topics/orders/partitions/0/state", "/config/topics/orders", "/latest_producer_id_block"}
	for _, path := range append(spoilt, "/brokers/topics/stray", "/brokers/ids/7", "/brokers/ids/x", "/config/brokers/x", "/brokers/ids/1") {
		s.put(path, "{not json")
	}
	s.put("/controller", "{not json")
	s.controller(1)
	for _, path := range append(spoilt, "/brokers/ids/1") {
		s.holds(path, `{"version":*`)
	}
	s.create("stray", 1)
	testkit.Write(s.t, s.client, "orders", "B")
	s.expect("orders", "A", "B")
}

// With no copy to restore from, a broker must not take an unreadable topic for a
// deleted one.
func TestAnUnreadableTopicKeepsItsData(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	s.create("orders", 1)
	testkit.Write(s.t, s.client, "orders", "A")
	testkit.Check(s.t, s.Node(1).Stop(s.ctx))
	good, _ := s.get("/brokers/topics/orders")
	s.put("/brokers/topics/orders", "")
	testkit.Check(s.t, s.Launch())
	s.logged(s.Node(1), "znode "+s.chroot+"/brokers/topics/orders: unexpected end of JSON")
	s.put("/brokers/topics/orders", good)
	s.expect("orders", "A")
}

func TestATopicLargerThanOneMulti(t *testing.T) {
	const partitions = 10_000
	s := start(t, testkit.Options{Nodes: 1})
	testkit.CreateTopic(s.t, s.admin, "wide", partitions, 1)
	if n := len(s.ls("/brokers/topics/wide/partitions")); n != partitions {
		t.Fatalf("%d partitions have a znode", n)
	}
	s.reelect()
	s.holds(fmt.Sprintf("/brokers/topics/wide/partitions/%d/state", partitions-1), `{"version":1,"leader":1,*`)
	if topics, err := s.admin.ListTopics(s.ctx, "wide"); err != nil || len(topics["wide"].Partitions) != partitions {
		t.Fatalf("a new controller knows %d partitions: %v", len(topics["wide"].Partitions), err)
	}
	s.put("/admin/delete_topics/wide", "")
	s.gone("/brokers/topics/wide")
}

func TestWhatNoZnodeCouldHoldIsRefused(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	s.fails("topics --create --topic vast --partitions 60000 --bootstrap-server "+s.Bootstrap(), "would not fit in a znode")
	s.prints("topics --create --topic small --zookeeper "+s.connect, "Created")
	if _, epoch := s.controller(0); epoch != 1 {
		t.Errorf("the controller's epoch has risen to %d", epoch)
	}
}
