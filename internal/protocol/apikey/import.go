package apikey

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// The two requests by which a cluster takes in another's records at their own offsets.
// ReserveProducerIDs is JSON, and is answered by a ProducerIDRange. Import is a list of
// ImportPartition, answered in JSON by an ImportPosition for each:
//
//	length of the JSON (4) | JSON | the batches of each in turn

const (
	// ReservedProducerIDs is far more than Kafka, which counts from 0, ever hands out.
	ReservedProducerIDs = 1 << 40
	// importedBit marks the upper half of the ids, which a cluster never hands out.
	importedBit = 1 << 62
)

// ProducerIDRange is a range of producer ids that no client of the cluster has had, or will have.
type ProducerIDRange struct {
	First int64 `json:"first"`
}

// Map returns the id that an imported producer has here: its own if that is reserved.
// Any other may be a local producer's, whose writes would then pass for retries.
func (r ProducerIDRange) Map(id int64) int64 {
	if id < 0 || id >= r.First && id-r.First < ReservedProducerIDs {
		return id
	}
	return id | importedBit
}

// ImportPartition adds to one partition. Without batches, it only asks for the position.
type ImportPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Mirror is what the topic's config.MirrorKey must be.
	Mirror string `json:"mirror"`
	// From is the end of the log that the batches continue. If the log ends
	// elsewhere they are ignored, so a request may be repeated.
	From int64 `json:"from"`
	// Start raises the log's start, as far as it is committed.
	Start   int64  `json:"start"`
	Size    int    `json:"size"` // of Batches; SendImport sets it
	Batches []byte `json:"-"`
}

// ImportPosition is where a partition stands, with all that is in it committed.
type ImportPosition struct {
	Start  int64 `json:"start"`
	Stable int64 `json:"stable"` // below End while a transaction is open
	End    int64 `json:"end"`

	Code    int16   `json:"code,omitempty"`
	Message *string `json:"message,omitempty"`
}

// Err returns why the import failed, or nil.
func (p ImportPosition) Err() error { return errcode.FromReply(p.Code, p.Message) }

// SendImport sends imports to the leader of their partitions.
func SendImport(ctx context.Context, leader wire.Caller, imports []ImportPartition) (positions []ImportPosition, err error) {
	size := 0
	for i := range imports {
		imports[i].Size = len(imports[i].Batches)
		size += imports[i].Size
	}
	list, err := json.Marshal(imports)
	if err != nil {
		return nil, err
	}
	body := append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(list)+size), uint32(len(list))), list...)
	for _, in := range imports {
		body = append(body, in.Batches...)
	}
	if err = wire.CallForJSON(ctx, leader, Import, body, &positions); err == nil && len(positions) != len(imports) {
		err = io.ErrUnexpectedEOF
	}
	return positions, err
}

// DecodeImport reads the body that SendImport sends. The batches stay in it.
func DecodeImport(body []byte) (imports []ImportPartition, err error) {
	malformed := errcode.New(kerr.InvalidRequest, "The Import request is malformed.")
	if len(body) < 4 || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-4) {
		return nil, malformed
	}
	end := 4 + int(binary.BigEndian.Uint32(body))
	if json.Unmarshal(body[4:end], &imports) != nil {
		return nil, malformed
	}
	body = body[end:]
	for i, in := range imports {
		if in.Size < 0 || in.Size > len(body) {
			return nil, malformed
		}
		imports[i].Batches, body = body[:in.Size], body[in.Size:]
	}
	return imports, nil
}
