package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/admin/search"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
)

// readableTopic returns the topic that the request names, if the user may see its records.
func (r *request) readableTopic() (*metadata.Topic, error) {
	// A port that is open to the network for metrics and probes must not show records to anyone who reaches it.
	if r.Identity.User == auth.Anonymous && !r.LoopbackOnly && r.controls == nil {
		return nil, web.Errorf(http.StatusForbidden, "Records are shown only after a login, or if tidemark.http.listen is a loopback address. Use `tidemark consume`.")
	}
	t, err := r.topic()
	if err == nil && !r.mayOnTopic(kmsg.ACLOperationRead, t.Name) {
		return nil, web.Errorf(http.StatusForbidden, "%s lacks the right to Read the topic %s.", r.Identity.Principal, t.Name)
	}
	return t, err
}

// recordsPage is what stands around a search, and is polled while the search's own requests run.
type recordsPage struct {
	Partitions int32 `json:"partitions"`
	// Readable has the offsets that can be read now, in the partitions that were asked for.
	Readable []search.Range    `json:"readable"`
	Held     []heldTransaction `json:"held"`
	// Problem says what is wrong with the form, which stays on the page.
	Problem string `json:"problem,omitempty"`
}

// heldTransaction is an open transaction, which hides every record from its start on.
type heldTransaction struct {
	status.OpenTransaction
	Partition int32  `json:"partition"`
	End       int64  `json:"end"`
	ID        string `json:"transactionalId,omitempty"`
	// Since is when it began, in milliseconds, and Seconds how long ago. Both are 0 unless its coordinator tells.
	Since   int64   `json:"since"`
	Seconds float64 `json:"seconds"`
}

func (r *request) records() (any, error) {
	t, err := r.readableTopic()
	if err != nil {
		return nil, err
	}
	page := recordsPage{Partitions: t.NumPartitions()}
	q, err := r.parseQuery(t)
	if err != nil {
		page.Problem = err.Error()
		return page, nil //nolint:nilerr // The page shows it beside the form.
	}
	logs := r.leaderLogs(t, q.partitions)
	page.Readable, page.Held = readable(t, q.partitions, logs), r.heldIn(logs, t.Name)
	return page, nil
}

// leaderLogs returns the logs of those partitions whose leaders answer.
func (r *request) leaderLogs(t *metadata.Topic, partitions []int32) map[int32]status.ReplicaLog {
	wanted := map[int32][]status.PartitionID{}
	for _, index := range partitions {
		leader := t.Partition(index).Leader
		wanted[leader] = append(wanted[leader], status.PartitionID{TopicID: t.ID, Index: index})
	}
	byPartition := map[int32]status.ReplicaLog{}
	for _, logs := range r.client.ReplicaLogs(r.Context(), wanted) {
		for _, log := range logs {
			byPartition[log.Partition] = log
		}
	}
	return byPartition
}

func readable(t *metadata.Topic, partitions []int32, logs map[int32]status.ReplicaLog) []search.Range {
	ranges := make([]search.Range, len(partitions))
	for i, index := range partitions {
		log, answered := logs[index]
		switch leader := t.Partition(index).Leader; {
		case leader == metadata.NoBroker:
			ranges[i] = search.Range{Partition: index, Problem: inspect.ErrNoLeader.Error()}
		case !answered || log.Role != status.Leader:
			ranges[i] = search.Range{Partition: index, Problem: fmt.Sprintf("its leader, broker %d, does not answer", leader)}
		case log.StartUnknown: // A read passes over what the bucket no longer has.
			ranges[i] = search.Range{Partition: index, To: log.LastStable}
		default:
			ranges[i] = search.Range{Partition: index, From: log.Start, To: max(log.Start, log.LastStable)}
		}
	}
	return ranges
}

// briefTransaction is the age below which an open transaction is not worth a word. A busy topic always has some.
const briefTransaction = 2 * time.Second

func isBrief(beganMillis int64) bool {
	return time.Since(time.UnixMilli(beganMillis)).Abs() < briefTransaction
}

func (r *request) heldIn(logs map[int32]status.ReplicaLog, topic string) []heldTransaction {
	held, producers := []heldTransaction{}, []int64(nil)
	for _, log := range logs {
		for _, txn := range log.Open {
			if txn.Start < log.HighWatermark && !isBrief(txn.Timestamp) {
				held = append(held, heldTransaction{OpenTransaction: txn, Partition: log.Partition, End: log.HighWatermark})
				producers = append(producers, txn.ProducerID)
			}
		}
	}
	// A record's timestamp may be that of its input, so only the coordinator knows when a transaction began.
	transactions := r.client.Transactions(r.Context(), producers)
	for i := range held {
		h := &held[i]
		txn, found := transactions[h.ProducerID]
		if found && r.Allows(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTransactionalId, txn.TransactionalID) {
			h.ID = txn.TransactionalID
		}
		if slices.ContainsFunc(txn.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
			return t.Topic == topic && slices.Contains(t.Partitions, h.Partition)
		}) {
			h.Since, h.Seconds = txn.StartTimestamp, max(0, time.Since(time.UnixMilli(txn.StartTimestamp)).Seconds())
		}
	}
	held = slices.DeleteFunc(held, func(h heldTransaction) bool { return isBrief(h.Since) })
	slices.SortFunc(held, func(a, b heldTransaction) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Start, b.Start))
	})
	return held
}

// wholeRecord is a record with nothing cut. Its bytes are sent in base64.
type wholeRecord struct {
	cluster.PartitionID
	Offset    int64       `json:"offset"`
	Timestamp int64       `json:"timestamp"`
	Key       wholeField  `json:"key"`
	Value     wholeField  `json:"value"`
	Headers   [][2][]byte `json:"headers"`
	Aborted   bool        `json:"aborted,omitempty"`
	// Undecoded says why a field that names a schema has no JSON.
	Undecoded string `json:"undecoded,omitempty"`
}

type wholeField struct {
	Data []byte `json:"data"`
	JSON []byte `json:"json"`
}

// bucketTimeout is how long one record is waited for. The page gives up soon after.
const bucketTimeout = 10 * time.Second

// getRecord reads the record that the request names.
func (r *request) getRecord() (*search.Record, *decoder, error) {
	t, err := r.readableTopic()
	if err != nil {
		return nil, nil, err
	}
	id, err := r.partitionOf(t)
	if err != nil {
		return nil, nil, err
	}
	var record *search.Record
	at, offset := cluster.PartitionID{Topic: t.Name, Partition: id.Index}, r.number("offset", -1)
	get := func(scan *search.Scan) (err error) {
		if record, err = scan.Get(r.Context(), at, offset); err != nil {
			return fmt.Errorf("%s cannot be read: %w", at, err)
		}
		return nil
	}
	decoder, err := r.scan(t, get)
	for began := time.Now(); status.IsLoading(err) && time.Since(began) < bucketTimeout; {
		decoder, err = r.scan(t, get)
	}
	if err == nil && record == nil {
		err = web.Errorf(http.StatusNotFound, "%s has no record at offset %q. It may have been deleted or compacted, be a transaction's marker, or not be committed yet.", at, r.param("offset"))
	}
	return record, decoder, err
}

// recordPage is polled, and so leaves the record itself to be fetched once.
func (r *request) recordPage() (any, error) {
	t, err := r.readableTopic()
	if err != nil {
		return nil, err
	}
	return r.partitionOf(t)
}

func (r *request) wholeRecord() (any, error) {
	record, decoder, err := r.getRecord()
	if err != nil {
		return nil, err
	}
	page := wholeRecord{
		PartitionID: record.PartitionID, Offset: record.Offset, Timestamp: record.Timestamp, Aborted: record.Aborted,
		Key: wholeField(record.Key), Value: wholeField(record.Value), Headers: [][2][]byte{}, Undecoded: decoder.failure,
	}
	for key, value := range record.AllHeaders {
		page.Headers = append(page.Headers, [2][]byte{key, value})
	}
	return page, nil
}

// download is a page that is sent as a file.
type download struct {
	name string
	data []byte
}

func (d download) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
	_, _ = w.Write(d.data) // The browser may have gone.
}

// download returns a key's or a value's bytes, or else the record as `tidemark consume --json` prints it.
func (r *request) download() (any, error) {
	record, _, err := r.getRecord()
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%s-%d", record.PartitionID, record.Offset)
	switch r.param("part") {
	case "key":
		return download{name + ".key", record.Key.Data}, nil
	case "value":
		return download{name + ".value", record.Value.Data}, nil
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(record.Export())
	return download{name + ".json", line.Bytes()}, err
}
