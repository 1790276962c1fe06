package api

import (
	"cmp"
	"slices"
)

// kafkaRoutes lists every Kafka API that is served, with its oldest and newest version.
// ApiVersions and the manual's table both come from it.
func kafkaRoutes() []route { //nolint:funlen // It is a table.
	routes := []route{
		// Records
		produceRoute(),
		serveInPlace(4, 18, (*call).fetch, borrow),
		serve(1, 11, (*call).listOffsets),
		serve(2, 4, (*call).offsetForLeaderEpoch),
		serve(0, 2, (*call).deleteRecords),
		serve(0, 5, (*call).initProducerID),
		serve(0, 0, (*call).describeProducers),
		serve(1, 5, (*call).describeLogDirs),
		serve(1, 2, (*call).alterReplicaLogDirs),

		// Settings
		serve(1, 4, (*call).describeConfigs).alsoOnController(),
		serve(0, 2, (*call).alterConfigs).alsoOnController(),
		serve(0, 1, (*call).incrementalAlterConfigs).alsoOnController(),
		serve(0, 1, (*call).listConfigResources),

		// The cluster
		apiVersionsRoute(),
		serve(0, 13, (*call).metadata),
		serve(0, 2, (*call).describeCluster).alsoOnController(),
		serve(0, 0, (*call).unregisterBroker).alsoOnController(),
		serve(0, 2, (*call).updateFeatures).alsoOnController(),

		// Topics
		serve(2, 7, (*call).createTopics),
		serve(1, 6, (*call).deleteTopics),
		serve(0, 3, (*call).createPartitions),
		serve(0, 0, (*call).describeTopicPartitions),
		serve(0, 2, (*call).electLeaders).alsoOnController(),
		serve(0, 1, (*call).alterReassignments).alsoOnController(),
		serve(0, 0, (*call).listReassignments).alsoOnController(),

		// The controllers' quorum
		serve(0, 2, (*call).describeQuorum).alsoOnController(),
		serve(0, 1, (*call).addRaftVoter).alsoOnController(),
		serve(0, 0, (*call).removeRaftVoter).alsoOnController(),

		// Groups
		serve(0, 6, (*call).findCoordinator),
		serve(0, 9, (*call).joinGroup),
		serve(0, 5, (*call).syncGroup),
		serve(0, 4, (*call).heartbeat),
		serve(0, 5, (*call).leaveGroup),
		serve(0, 1, (*call).consumerGroupHeartbeat),
		serve(2, 10, (*call).offsetCommit),
		serve(1, 10, (*call).offsetFetch),
		serve(0, 0, (*call).offsetDelete),
		serve(0, 5, (*call).listGroups),
		serve(0, 6, (*call).describeGroups),
		serve(0, 1, (*call).consumerGroupDescribe),
		serve(0, 3, (*call).deleteGroups),
		serve(0, 1, (*call).streamsGroupHeartbeat),
		serve(0, 1, (*call).streamsGroupDescribe),
		serve(1, 1, (*call).shareGroupHeartbeat),
		serve(1, 1, (*call).shareGroupDescribe),
		serve(0, 1, (*call).describeShareGroupOffsets),
		serve(0, 0, (*call).alterShareGroupOffsets),
		serve(0, 0, (*call).deleteShareGroupOffsets),

		// Share groups' records
		serveInPlace(1, 2, (*call).shareFetch, borrow),
		serve(1, 2, (*call).shareAcknowledge),

		// Transactions
		serve(0, 5, (*call).addPartitionsToTxn),
		serve(0, 4, (*call).addOffsetsToTxn),
		serve(0, 6, (*call).txnOffsetCommit),
		serve(0, 5, (*call).endTxn),
		serve(1, 2, (*call).writeTxnMarkers),
		serve(0, 2, (*call).listTransactions),
		serve(0, 0, (*call).describeTransactions),

		// Clients' metrics
		serve(0, 0, (*call).telemetrySubscriptions),
		serve(0, 0, (*call).pushTelemetry),

		// Security
		serve(0, 1, (*call).saslHandshake).alsoOnController().alsoBeforeJoin(),
		serve(0, 2, (*call).saslAuthenticate).alsoOnController().alsoBeforeJoin(),
		serve(1, 3, (*call).describeACLs).alsoOnController(),
		serve(1, 3, (*call).createACLs).alsoOnController(),
		serve(1, 3, (*call).deleteACLs).alsoOnController(),
		serve(0, 1, (*call).describeQuotas),
		serve(0, 1, (*call).alterQuotas).alsoOnController(),
		serve(0, 0, (*call).describeCredentials),
		serve(0, 0, (*call).alterCredentials).alsoOnController(),
		serve(1, 3, (*call).createToken),
		serve(1, 2, (*call).renewToken),
		serve(1, 2, (*call).expireToken),
		serve(1, 3, (*call).describeTokens),
	}
	slices.SortFunc(routes, func(a, b route) int { return cmp.Compare(a.key, b.key) })
	return routes
}
