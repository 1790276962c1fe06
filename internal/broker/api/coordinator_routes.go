package api

func groupRoutes() []route {
	return []route{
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
	}
}

func transactionRoutes() []route {
	return []route{
		serve(0, 5, (*call).addPartitionsToTxn),
		serve(0, 4, (*call).addOffsetsToTxn),
		serve(0, 6, (*call).txnOffsetCommit),
		serve(0, 5, (*call).endTxn),
		serve(1, 2, (*call).writeTxnMarkers),
		serve(0, 2, (*call).listTransactions),
		serve(0, 0, (*call).describeTransactions),
	}
}
