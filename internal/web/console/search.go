package console

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/search"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/web"
)

// A search is a series of requests from the page, each of which takes one step. So it ends
// when the page stops asking, and a node reads no faster than concurrentSteps consumers would.
const (
	concurrentSteps = 2
	stepTime        = 300 * time.Millisecond
	stepHits        = 50
	maxKeptBuffer   = 16 << 20
	bytesPerRange   = 200 // in a request's JSON, at most
)

// readBuffers has a buffer for each step that may run. Taking one is the right to read records.
type readBuffers chan []byte

func newReadBuffers() readBuffers {
	buffers := make(readBuffers, concurrentSteps)
	for range concurrentSteps {
		buffers <- nil
	}
	return buffers
}

// scan waits for its turn, and then lets use read the topic.
func (r *request) scan(t *metadata.Topic, use func(*search.Scan) error) (*decoder, error) {
	var buffer []byte
	select {
	case buffer = <-r.buffers:
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	reader, decoder := r.client.Reader(t.ID, buffer), r.decoder(t.Name)
	defer func() {
		if buffer = reader.Buffer(); cap(buffer) > maxKeptBuffer {
			buffer = nil
		}
		r.buffers <- buffer
	}()
	return decoder, use(&search.Scan{Source: reader, Decode: decoder.decode})
}

// query is the form of the records page.
type query struct {
	filter     *search.Filter
	partitions []int32
	backward   bool
	// At most one of these is set: where to start, if not at an end.
	offset, millis *int64
}

func (r *request) parseQuery(t *metadata.Topic) (q query, err error) {
	params := r.URL.Query()
	terms := func(name string) []string {
		return slices.DeleteFunc(params[name], func(term string) bool { return strings.TrimSpace(term) == "" })
	}
	q.filter, err = search.Query{Key: params.Get("key"), Contains: params.Get("contains"), Headers: terms("header"), Fields: terms("field")}.Parse()
	if err != nil {
		return q, web.Errorf(http.StatusBadRequest, "%s%s.", strings.ToUpper(err.Error()[:1]), err.Error()[1:])
	}
	if q.partitions, err = parsePartitions(params.Get("partition"), t); err != nil {
		return q, err
	}
	start := params.Get("start")
	if start == "" && params.Get("offset") != "" {
		start = "offset"
	}
	switch start {
	case "", "newest", "live":
		q.backward = true
	case "oldest":
	case "offset":
		offset, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimSpace(params.Get("offset")), ",", ""), 10, 63)
		if q.offset = new(int64(offset)); err != nil {
			return q, web.Errorf(http.StatusBadRequest, "Give the offset to start from, as a whole number.")
		}
	case "since", "before":
		at, err := time.Parse(time.RFC3339, params.Get("time"))
		if q.millis, q.backward = new(at.UnixMilli()), start == "before"; err != nil {
			return q, web.Errorf(http.StatusBadRequest, "Give the date and the time to start from.")
		}
	default:
		return q, web.Errorf(http.StatusBadRequest, "Choose where to start: %q is none of the choices.", start)
	}
	return q, nil
}

// parsePartitions reads a list such as "0, 3". An empty one is all.
func parsePartitions(list string, t *metadata.Topic) (partitions []int32, err error) {
	for _, word := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		index, err := strconv.ParseUint(word, 10, 31)
		if err != nil || int32(index) >= t.NumPartitions() {
			return nil, web.Errorf(http.StatusNotFound, "There is no partition %s. The partitions of %s are 0 to %d.", word, t.Name, t.NumPartitions()-1)
		}
		partitions = append(partitions, int32(index))
	}
	if partitions == nil {
		for index := range t.Partitions() {
			partitions = append(partitions, index)
		}
	}
	slices.Sort(partitions)
	return slices.Compact(partitions), nil
}

type searchStep struct {
	search.Step
	// Ranges is all that there is to search. Only the first step has it.
	Ranges []search.Range `json:"ranges,omitempty"`
	// Undecoded is the first reason why a field that names a schema was searched as bytes.
	Undecoded string `json:"undecoded,omitempty"`
}

// search takes a step. A GET takes the first, and a POST goes on with the ranges in its body.
func (r *request) search() (any, error) {
	t, err := r.readableTopic()
	if err != nil {
		return nil, err
	}
	q, err := r.parseQuery(t)
	if err != nil {
		return nil, err
	}
	var page searchStep
	var ranges, unreadable []search.Range
	if r.Method != http.MethodPost {
		ranges, unreadable = q.firstRanges(readable(t, q.partitions, r.leaderLogs(t, q.partitions)))
		page.Ranges = ranges
	} else if ranges, err = parseRanges(r.Body, t); err != nil {
		return nil, web.Errorf(http.StatusBadRequest, "The search cannot go on, since %v. Start it again.", err)
	}
	decoder, err := r.scan(t, func(scan *search.Scan) error {
		began := time.Now()
		scan.Filter, scan.Backward, scan.Limit = q.filter, q.backward, stepHits
		scan.Spent = func() bool { return time.Since(began) >= stepTime }
		page.Step = scan.Step(r.Context(), ranges)
		return nil
	})
	if err != nil {
		return nil, err
	}
	page.Left, page.Undecoded = append(page.Left, unreadable...), decoder.failure
	return page, nil
}

func (q query) firstRanges(all []search.Range) (ranges, unreadable []search.Range) {
	for _, each := range all {
		if each.Problem != "" {
			unreadable = append(unreadable, each)
			continue
		}
		if each.Seek = q.millis; q.offset != nil {
			each.From = min(max(each.From, *q.offset), each.To)
		}
		ranges = append(ranges, each)
	}
	return ranges, unreadable
}

func parseRanges(body io.Reader, t *metadata.Topic) (ranges []search.Range, err error) {
	if err := json.NewDecoder(io.LimitReader(body, bytesPerRange*int64(t.NumPartitions()+1))).Decode(&ranges); err != nil {
		return nil, fmt.Errorf("its ranges are malformed: %w", err)
	}
	seen := map[int32]bool{}
	for _, each := range ranges {
		if t.Partition(each.Partition) == nil || seen[each.Partition] || each.From < 0 || each.To < each.From {
			return nil, fmt.Errorf("its range of partition %d is none that %s has", each.Partition, t.Name)
		}
		seen[each.Partition] = true
	}
	return ranges, nil
}
