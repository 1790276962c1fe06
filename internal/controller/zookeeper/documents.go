package zookeeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller/migration"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// document is the JSON in a znode. Each is Kafka's, unless it says otherwise.
type document interface {
	// check says what is wrong with one that was read.
	check() error
}

func encode(d any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(d) // Plain values cannot fail.
	return bytes.TrimSpace(text.Bytes())
}

func decode[D document](data []byte) (d D, err error) {
	if err = json.Unmarshal(data, &d); err == nil {
		err = d.check()
	}
	return d, err
}

func require(holds bool, field string) error {
	if !holds {
		return fmt.Errorf("its %q is missing or invalid", field)
	}
	return nil
}

func timestamp() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

// markDocument is Tidemark's own.
type markDocument struct {
	Version     int  `json:"version"`
	MovedToRaft bool `json:"moved_to_raft,omitempty"`
	// Finalized says that the cluster moved while it ran. Unlike the mark of Export, that is never taken back.
	Finalized bool `json:"finalized,omitempty"`
	// Directories are those of the voters that it then moved to.
	Directories []string `json:"directories,omitempty"`
}

func (d markDocument) check() error {
	if d.Version > layoutVersion {
		return fmt.Errorf("it has layout %d, and this release knows %d: run a newer release", d.Version, layoutVersion)
	}
	return require(d.Version > 0, "version")
}

type clusterDocument struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

func (d clusterDocument) check() error { return require(d.ID != "", "id") }

type controllerDocument struct {
	Version    int    `json:"version"`
	Broker     int32  `json:"brokerid"`
	Timestamp  string `json:"timestamp"`
	KRaftEpoch int    `json:"kraftControllerEpoch"`
}

func (d controllerDocument) check() error { return require(d.Version > 0, "version") }

// brokerDocument adds to Kafka's fields what tells one process from the next.
type brokerDocument struct {
	Version   int               `json:"version"`
	Host      *string           `json:"host"`
	Port      int32             `json:"port"`
	Endpoints []string          `json:"endpoints"`
	Protocols map[string]string `json:"listener_security_protocol_map"`
	JMXPort   int               `json:"jmx_port"`
	Timestamp string            `json:"timestamp"`
	Features  struct{}          `json:"features"`
	Rack      string            `json:"rack,omitempty"`
	Process   struct {
		Incarnation string            `json:"incarnation"`
		Listener    string            `json:"inter_broker_listener"`
		Directories []string          `json:"directories"`
		Migration   *migration.Report `json:"migration,omitempty"`
	} `json:"tidemark"`
}

func describeBroker(r metadata.Registration) brokerDocument {
	d := brokerDocument{Version: 5, Port: -1, Protocols: map[string]string{}, JMXPort: -1, Timestamp: timestamp(), Rack: r.Rack}
	for _, e := range r.Endpoints {
		d.Endpoints = append(d.Endpoints, e.Listener+"://"+e.Address())
		d.Protocols[e.Listener] = e.Protocol
		if d.Host == nil && e.Protocol == "PLAINTEXT" {
			d.Host, d.Port = &e.Host, e.Port
		}
	}
	d.Process.Incarnation, d.Process.Listener = metadata.FormatID(r.Incarnation), r.InterBrokerListener
	for _, id := range r.Directories {
		d.Process.Directories = append(d.Process.Directories, id)
	}
	slices.Sort(d.Process.Directories)
	return d
}

func (d brokerDocument) check() error { return require(len(d.Endpoints) > 0, "endpoints") }

// topicDocument is a topic's assignment. Unfinished is Tidemark's own: it marks
// a topic that does not exist yet, or any longer, while its partitions' znodes
// are being made or removed.
type topicDocument struct {
	Version    int               `json:"version"`
	ID         string            `json:"topic_id,omitempty"`
	Partitions map[int32][]int32 `json:"partitions"`
	Adding     map[int32][]int32 `json:"adding_replicas"`
	Removing   map[int32][]int32 `json:"removing_replicas"`
	Unfinished bool              `json:"unfinished,omitempty"`
}

// describeTopic takes nil for a topic that is unfinished.
func describeTopic(t *metadata.Topic) topicDocument {
	d := topicDocument{Version: 3, Partitions: map[int32][]int32{}, Adding: map[int32][]int32{}, Removing: map[int32][]int32{}}
	if d.Unfinished = t == nil; d.Unfinished {
		return d
	}
	d.ID = metadata.FormatID(t.ID)
	for index, p := range t.Partitions() {
		d.Partitions[index] = p.Replicas
		if len(p.Adding) > 0 {
			d.Adding[index] = p.Adding
		}
		if len(p.Removing) > 0 {
			d.Removing[index] = p.Removing
		}
	}
	return d
}

func (d topicDocument) check() error {
	if d.Unfinished {
		return nil
	}
	for index := range int32(len(d.Partitions)) {
		replicas := d.Partitions[index]
		sorted := slices.Compact(slices.Sorted(slices.Values(replicas)))
		if len(replicas) == 0 || len(sorted) < len(replicas) || sorted[0] < 0 ||
			!among(replicas, d.Adding[index], d.Removing[index]) || among(d.Removing[index], replicas) || among(d.Adding[index], replicas) {
			return fmt.Errorf("the replicas of partition %d are missing or invalid", index)
		}
	}
	_, identified := metadata.ParseID(d.ID)
	return errors.Join(require(identified, "topic_id"), require(len(d.Partitions) > 0, "partitions"))
}

// among reports whether all the lists hold only members of ids.
func among(ids []int32, lists ...[]int32) bool {
	return !slices.ContainsFunc(slices.Concat(lists...), func(id int32) bool { return !slices.Contains(ids, id) })
}

// stateDocument is a partition's state; the znode's version is its partition
// epoch. The fields after Recovering are Tidemark's own, and absent when idle.
type stateDocument struct {
	Version         int     `json:"version"`
	Leader          int32   `json:"leader"`
	LeaderEpoch     *int32  `json:"leader_epoch"`
	ControllerEpoch int32   `json:"controller_epoch"`
	ISR             []int32 `json:"isr"`
	Recovering      int     `json:"leader_recovery_state,omitempty"`
	ELR             []int32 `json:"elr,omitempty"`
	LastKnownELR    []int32 `json:"last_known_elr,omitempty"`
	Offline         []int32 `json:"offline,omitempty"`
	LossEpoch       *int32  `json:"loss_epoch,omitempty"`
	Automatic       bool    `json:"automatic_move,omitempty"`

	Missing []metadata.MissingLog `json:"missing_logs,omitempty"`
}

func describeState(p *metadata.Partition, controllerEpoch int32) stateDocument {
	d := stateDocument{
		Version: 1, Leader: p.Leader, LeaderEpoch: &p.LeaderEpoch, ControllerEpoch: controllerEpoch,
		ISR: append([]int32{}, p.ISR...), ELR: p.ELR, LastKnownELR: p.LastKnownELR, Offline: p.Offline, Missing: p.Missing, Automatic: p.Automatic,
	}
	if p.Recovering {
		d.Recovering = 1
	}
	if p.LossEpoch >= 0 {
		d.LossEpoch = &p.LossEpoch
	}
	return d
}

func (d stateDocument) check() error {
	return errors.Join(require(d.LeaderEpoch != nil && *d.LeaderEpoch >= 0, "leader_epoch"), require(d.ISR != nil, "isr"),
		require(d.Leader == metadata.NoBroker || slices.Contains(d.ISR, d.Leader), "leader"))
}

// partition joins a state to its assignment.
func (d stateDocument) partition(t topicDocument, index, version int32) (metadata.Partition, error) {
	p := metadata.Partition{
		Replicas: t.Partitions[index], Adding: t.Adding[index], Removing: t.Removing[index],
		ELR: d.ELR, LastKnownELR: d.LastKnownELR, Offline: d.Offline, Missing: d.Missing, Automatic: d.Automatic,
		Leader: d.Leader, LeaderEpoch: *d.LeaderEpoch, PartitionEpoch: version, LossEpoch: -1, Recovering: d.Recovering != 0,
	}
	if len(d.ISR) > 0 {
		p.ISR = d.ISR
	}
	if d.LossEpoch != nil {
		p.LossEpoch = *d.LossEpoch
	}
	if !among(p.Replicas, p.ISR, p.ELR, p.LastKnownELR) {
		return p, fmt.Errorf("it names a broker that is not among the replicas, %v", p.Replicas)
	}
	return p, nil
}

type configDocument struct {
	Version int               `json:"version"`
	Config  map[string]string `json:"config"`
}

func describeConfig(config map[string]string) configDocument {
	if config == nil {
		config = map[string]string{}
	}
	return configDocument{Version: 1, Config: config}
}

func (d configDocument) check() error { return require(d.Config != nil, "config") }

type configChangeDocument struct {
	Entity string `json:"entity_path"`
}

func (d configChangeDocument) check() error { return require(d.Entity != "", "entity_path") }

// producerIDsDocument is the last block of ids that was handed out.
type producerIDsDocument struct {
	Version int    `json:"version"`
	Broker  int32  `json:"broker"`
	Start   int64  `json:"block_start,string"`
	End     *int64 `json:"block_end,string"`
}

func describeProducerIDs(start, next int64, controller int32) producerIDsDocument {
	return producerIDsDocument{Version: 1, Broker: controller, Start: start, End: new(next - 1)}
}

func (d producerIDsDocument) check() error {
	return require(d.Version > 0 && d.End != nil && *d.End >= -1, "block_end")
}

// planDocument asks for moves or, without replicas, for elections.
type planDocument struct {
	Version    int         `json:"version"`
	Partitions []planEntry `json:"partitions"`
}

type planEntry struct {
	Topic     string  `json:"topic"`
	Partition *int32  `json:"partition"`
	Replicas  []int32 `json:"replicas,omitempty"`
}

func (d planDocument) check() error {
	incomplete := slices.ContainsFunc(d.Partitions, func(e planEntry) bool { return e.Topic == "" || e.Partition == nil })
	return require(d.Partitions != nil && !incomplete, "partitions")
}
