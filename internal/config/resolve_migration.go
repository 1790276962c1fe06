package config

import "slices"

const migrationKey = "zookeeper.metadata.migration.enable"

// prepareMigration is chooseStore for a node that takes part in a move from ZooKeeper to Raft.
func (l *loader) prepareMigration() {
	switch {
	case len(l.ZooKeeper.Servers) == 0:
		l.failf(migrationKey, "remove it, or set zookeeper.connect: it moves a Tidemark cluster from ZooKeeper to Raft. To copy a Kafka cluster, use `tidemark mirror`")
	case len(l.Quorum.Voters) == 0:
		l.failf(migrationKey, "also name the controllers to move to, in %s", votersKey)
	case len(l.roles) == 0: // A broker, whose store is still ZooKeeper.
	case slices.Contains(l.roles, "broker"):
		l.failf("process.roles", "remove it from a broker until the move is finalized, and then remove %s instead. The voters must be only controllers", migrationKey)
	default:
		l.MigrationServers, l.ZooKeeper.Servers = l.ZooKeeper.Servers, nil
	}
}

// checkMigratingBroker checks a broker that may be ZooKeeper's controller now, and follows Raft's later.
func (l *loader) checkMigratingBroker(voter bool) {
	if voter {
		l.failf(migrationKey, "write process.roles=controller if node %d is one of the new controllers, or else give the voters ids that no broker has", l.ID)
		return
	}
	l.Broker, l.Controller = true, false
	l.checkControllerListeners()
	l.Controller = true
}
