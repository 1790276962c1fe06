package wire

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	lengthSize      = 4
	fixedHeaderSize = 8 // key, version and correlation id
	apiVersionsKey  = int16(kmsg.ApiVersions)
)

var errBadHeader = errors.New("the request header is malformed; is the peer a Kafka client?")

// flexibleVersions holds, for each of Kafka's keys, the first version whose header
// has tags (KIP-482).
type flexibleVersions [kmsg.MaxKey + 1]int16

func newFlexibleVersions() *flexibleVersions {
	var f flexibleVersions
	for key := range f {
		f[key] = math.MaxInt16
		req := kmsg.RequestForKey(int16(key))
		if req == nil {
			continue
		}
		for version := req.MaxVersion(); version >= 0; version-- {
			if req.SetVersion(version); req.IsFlexible() {
				f[key] = version
			}
		}
	}
	return &f
}

func (f *flexibleVersions) tagged(key, version int16) bool {
	return key >= 0 && int(key) < len(f) && version >= f[key]
}

// parse fills r from a frame. The client id rarely changes on a connection, so
// r.ClientID is kept if it is already right, which saves an allocation.
func (f *flexibleVersions) parse(r *Request, frame []byte) error {
	if len(frame) < fixedHeaderSize {
		return errBadHeader
	}
	r.Key = int16(binary.BigEndian.Uint16(frame))
	r.Version = int16(binary.BigEndian.Uint16(frame[2:]))
	r.correlation = int32(binary.BigEndian.Uint32(frame[4:]))
	tagged := f.tagged(r.Key, r.Version)
	r.taggedReply = tagged && r.Key != apiVersionsKey

	id, rest, ok := cutString(frame[fixedHeaderSize:])
	if ok && tagged {
		rest, ok = skipTags(rest)
	}
	// A client newer than this node must learn so, whatever its header holds.
	if r.Key < 0 || !ok && r.Key != apiVersionsKey {
		return errBadHeader
	}
	if r.ClientID != string(id) {
		r.ClientID = string(id)
	}
	r.Body = rest
	return nil
}

// cutString splits a nullable string off the front of b.
func cutString(b []byte) (s, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	n := max(0, int(int16(binary.BigEndian.Uint16(b))))
	if b = b[2:]; len(b) < n {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}

func skipTags(b []byte) (rest []byte, ok bool) {
	count, n := binary.Uvarint(b)
	if n <= 0 {
		return nil, false
	}
	for b = b[n:]; count > 0; count-- {
		if _, n = binary.Uvarint(b); n <= 0 {
			return nil, false
		}
		b = b[n:]
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n) {
			return nil, false
		}
		b = b[n+int(size):]
	}
	return b, true
}
