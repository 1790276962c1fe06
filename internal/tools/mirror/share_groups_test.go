package mirror_test

import "testing"

func TestAQueueKeepsItsBacklogAndSettings(t *testing.T) {
	t.Parallel()
	from, to := single(t), single(t)
	from.create("jobs", 1)
	from.write("jobs", 0, "done", "waiting")
	from.run("configs", "--bootstrap-server", from.addrs[0], "--alter", "--group", "workers", "--add-config", "share.auto.offset.reset=earliest,share.delivery.count.limit=3").exits(0)
	from.run("consume", "--bootstrap-server", from.addrs[0], "--topic", "jobs", "--share", "workers", "--max-messages", "1").exits(0, "done")

	mirror(from, to).exits(0)
	to.run("groups", "--bootstrap-server", to.addrs[0], "--describe", "--group", "workers", "--json").exits(0, `"currentOffset":1,"logEndOffset":2,"lag":1`)
	to.run("configs", "--bootstrap-server", to.addrs[0], "--describe", "--group", "workers").exits(0, "share.delivery.count.limit=3")
}
