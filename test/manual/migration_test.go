//go:build unix

package manual

import (
	"encoding/base64"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// metadataDump is one user as kafka-dump-log shows it.
const metadataDump = `baseOffset: 0 lastOffset: 0 count: 1
| offset: 0 payload: {"type":"USER_SCRAM_CREDENTIAL_RECORD","version":0,"data":{"name":"shop","mechanism":1,"salt":%[1]q,"storedKey":%[1]q,"serverKey":%[1]q,"iterations":4096}}
`

// migration copies one cluster twice, first as a move and then to a standby, while it is written.
func migration(r *reader) {
	source := r.withOrders()
	r.rename("kafka:9092", source[0], "tidemark:9092", r.newCluster(3)[0], "main:9092", source[0], "standby:9092", r.newCluster(3)[0], "127.0.0.1:9095", r.reserve())
	r.write("metadata.txt", fmt.Sprintf(metadataDump, base64.StdEncoding.EncodeToString(make([]byte, 32))))
	producer := testkit.Connect(r.t, source, testkit.Quick()...)

	stop := testkit.KeepWriting(r.t, producer, "orders")
	follower := r.through("tidemark mirror").await("Lag: ")
	stop()
	r.through("tidemark mirror")
	follower.wait()

	stop = testkit.KeepWriting(r.t, producer, "orders")
	defer stop()
	standby := r.through("tidemark mirror").await("Lag: ")
	r.through("tidemark mirror")
	standby.wait()
	r.run("seq 3 | tidemark produce --topic orders --bootstrap-server standby:9092")
}
