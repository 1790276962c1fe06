package config

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"slices"
)

const (
	votersKey    = "controller.quorum.voters"
	foundingKey  = "tidemark.quorum.initial.voters"
	bootstrapKey = "controller.quorum.bootstrap.servers"
)

// chooseStore settles whether Raft or ZooKeeper holds the metadata.
func (l *loader) chooseStore() {
	q := &l.Quorum
	source := votersKey
	if len(l.foundingVoters) > 0 {
		if len(q.Voters) > 0 {
			l.failf(foundingKey, "remove it or %s: both name the first voters", votersKey)
		}
		q.Voters, source = l.foundingVoters, foundingKey
	}
	for i, v := range q.Voters {
		if slices.ContainsFunc(q.Voters[:i], func(w Voter) bool { return w.ID == v.ID || w.Address == v.Address }) {
			l.failf(source, "give each voter its own id and address: %d@%s repeats one", v.ID, v.Address)
		}
	}
	if l.Migrating {
		l.prepareMigration()
		return
	}
	if len(l.ZooKeeper.Servers) == 0 || len(q.Voters)+len(q.BootstrapServers) == 0 {
		return
	}
	if len(l.roles) == 0 {
		l.failf("zookeeper.connect", "remove it, or remove the controller.quorum keys: the metadata lives in one or the other")
		return
	}
	l.warnf("%szookeeper.connect is ignored, as in Kafka, because process.roles and a controller quorum are set", l.written["zookeeper.connect"].where())
	l.ZooKeeper.Servers, l.ZooKeeper.Chroot = nil, ""
}

func (l *loader) identify() {
	switch {
	case l.isSet("node.id"):
		if l.brokerID >= 0 && l.brokerID != l.ID {
			l.failf("broker.id", "remove it, or make it equal to node.id, which is %d", l.ID)
		}
	case l.brokerID >= 0:
		l.ID = l.brokerID
	case l.Standalone():
		l.ID = 1
	default:
		l.failf("node.id", "give this node a number that no other node in the cluster has")
	}
}

func (l *loader) resolveRoles() {
	q := &l.Quorum
	voter := slices.ContainsFunc(q.Voters, func(v Voter) bool { return v.ID == l.ID })
	l.Broker = len(l.roles) == 0 || slices.Contains(l.roles, "broker")
	l.Controller = len(l.roles) == 0 && voter || slices.Contains(l.roles, "controller")
	switch {
	case len(l.ZooKeeper.Servers) > 0 && l.Migrating:
		l.checkMigratingBroker(voter)
	case len(l.ZooKeeper.Servers) > 0:
		l.Broker, l.Controller = true, true
	case l.Standalone():
		if len(l.roles) > 0 && l.Broker != l.Controller {
			l.failf("process.roles", "set %s to say where the controllers are, or write broker,controller for a cluster of one", votersKey)
		}
		l.Broker, l.Controller = true, true
	case voter && !l.Controller:
		l.failf("process.roles", "add controller, or give this node an id that is not among the voters: %d is", l.ID)
	case l.Controller && !voter && len(q.BootstrapServers) == 0 && l.isSet(votersKey):
		l.failf(votersKey, "add this controller, node %d; or, to join a running cluster, use %s in its place", l.ID, bootstrapKey)
	default:
		l.checkControllerListeners()
	}
	if len(l.errs) == 0 {
		l.chooseInterBroker()
		l.foundAlone()
	}
}

// foundAlone reads Kafka's stock file, whose only bootstrap server is the node
// itself, as naming that node the first voter: there is nobody else to join.
func (l *loader) foundAlone() {
	q := &l.Quorum
	if !l.Controller || len(q.Voters) > 0 || len(q.BootstrapServers) != 1 {
		return
	}
	own, _ := l.Listener(l.ControllerListeners[0])
	server := q.BootstrapServers[0]
	local := loopback(hostOf(server)) && portOf(server) == portOf(own.Bind) && wildcard(hostOf(own.Bind))
	if server == own.Advertised || server == own.Bind || local {
		q.Voters = []Voter{{ID: l.ID, Address: server}}
		l.notef(slog.LevelInfo, "%s names only this node, so it is the cluster's first voter", bootstrapKey)
	}
}

func (l *loader) resolveDirs() {
	source := "log.dirs"
	if len(l.LogDirs) == 0 {
		l.LogDirs, source = l.logDir, "log.dir"
	}
	if len(l.LogDirs) == 0 && !l.Broker && l.MetadataDir != "" {
		l.LogDirs, source = []string{l.MetadataDir}, "metadata.log.dir"
	}
	if len(l.LogDirs) == 0 {
		l.failf("log.dirs", "add a directory that outlasts a reboot, as in log.dirs=/var/lib/tidemark. If this node has run without one, move its data there from /tmp/kafka-logs")
		return
	}
	for i, dir := range l.LogDirs {
		if slices.ContainsFunc(l.LogDirs[:i], func(d string) bool { return filepath.Clean(d) == filepath.Clean(dir) }) {
			l.failf(source, "name %s only once", dir)
		}
		if dir[0] == '~' {
			l.failf(source, "write the whole path: only a shell expands ~")
		}
	}
	l.MetadataDir = cmp.Or(l.MetadataDir, l.LogDirs[0])
}

// reconcile fits defaults to the keys that were set, and refuses keys that
// contradict each other.
func (l *loader) reconcile() {
	const session, heartbeat = "broker.session.timeout.ms", "broker.heartbeat.interval.ms"
	q, r, g := &l.Quorum, &l.Replication, &l.Groups
	q.FastFailover = !l.isSet(session) && !l.isSet(heartbeat) && !l.isSet("controller.quorum.election.timeout.ms")
	if !l.isSet(session) {
		q.SessionTimeout = max(q.SessionTimeout, 4*q.HeartbeatInterval)
	}
	if !l.isSet(heartbeat) {
		q.HeartbeatInterval = min(q.HeartbeatInterval, q.SessionTimeout/4)
	}
	if !l.isSet("replica.fetch.wait.max.ms") {
		r.FetchWait = min(r.FetchWait, r.LagTimeMax/2)
	}
	l.reconcileTimers("consumer", &g.Defaults.Consumer)
	l.reconcileTimers("share", &g.Defaults.Share.GroupTimers)
	l.reconcileTimers("streams", &g.Defaults.Streams.GroupTimers)
	g.OffsetsRetentionStated = l.isSet("offsets.retention.minutes")
	l.ordered(q.HeartbeatInterval < q.SessionTimeout, heartbeat, session)
	l.ordered(r.FetchWait <= r.LagTimeMax, "replica.fetch.wait.max.ms", "replica.lag.time.max.ms")
	l.ordered(g.MinSessionTimeout <= g.MaxSessionTimeout, "group.min.session.timeout.ms", "group.max.session.timeout.ms")
	t := l.topicDefaults()
	l.ordered(t.MinCompactionLag <= t.MaxCompactionLag, "log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")

	g.Protocols = slices.DeleteFunc(g.Protocols, func(p string) bool { return p == "share" })
	if !slices.Contains(g.Protocols, "classic") {
		l.failf("group.coordinator.rebalance.protocols", "add classic, which cannot be turned off")
	}
	if len(g.ConsumerAssignors) == 0 {
		l.failf("group.consumer.assignors", "name uniform, range or both")
	}
	l.ZooKeeper.ConnectionTimeout = cmp.Or(l.ZooKeeper.ConnectionTimeout, l.ZooKeeper.SessionTimeout)
	if z := l.ZooKeeper; len(z.Servers) > 0 && z.SetACL && z.Digest == "" {
		l.failf("zookeeper.set.acl", "also set tidemark.zookeeper.digest=user:password, or the znodes would be open to all")
	}
	if len(l.Security.SuperUsers) > 0 && !l.Security.Authorizer {
		l.warnf("%ssuper.users is set but authorizer.class.name is not, so every user may do anything", l.written["super.users"].where())
	}
	if l.Standalone() {
		l.keepOneCopy()
	}
	if !l.Broker && t.UncleanElection {
		l.notef(slog.LevelInfo, "unclean.leader.election.enable has no effect on a node that is only a controller: it takes that line in every broker's file, or the cluster's dynamic default")
	}
}

func (l *loader) reconcileTimers(kind string, t *GroupTimers) {
	heartbeat, session := "group."+kind+".heartbeat.interval.ms", "group."+kind+".session.timeout.ms"
	if !l.isSet(heartbeat) {
		t.HeartbeatInterval = min(t.HeartbeatInterval, t.SessionTimeout/3)
	}
	l.ordered(t.HeartbeatInterval < t.SessionTimeout, heartbeat, session)
}

func (l *loader) ordered(holds bool, lower, higher string) {
	switch {
	case holds:
	case l.isSet(lower):
		l.failf(lower, "make it lower than %s, or raise that", higher)
	default:
		l.failf(higher, "make it higher than %s, or lower that", lower)
	}
}

// keepOneCopy lets groups and transactions work on a cluster of one.
func (l *loader) keepOneCopy() {
	for name, factor := range map[string]*int16{
		"offsets.topic.replication.factor":                 &l.Groups.OffsetsReplicationFactor,
		"transaction.state.log.replication.factor":         &l.Transactions.ReplicationFactor,
		"share.coordinator.state.topic.replication.factor": &l.ShareState.ReplicationFactor,
	} {
		if !l.isSet(name) {
			*factor = 1
		}
	}
}
