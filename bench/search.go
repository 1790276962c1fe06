package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// searchedRounds makes the topic 1 GiB at the default size.
const searchedRounds = 4

// search compares the console's search of a whole topic with `tidemark consume` printing it.
// Each search finds only the oldest record, and so has to read them all.
func (s *side) search(ctx context.Context) error {
	return s.withTopic(ctx, topic{}, func(t topic) error {
		records := searchedRounds * s.size * mib / recordSize
		if err := s.writeOrders(ctx, t, records); err != nil {
			return err
		}
		for range s.rounds {
			if err := s.searchRound(ctx, t, records); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *side) searchRound(ctx context.Context, t topic, records int) error {
	binary, err := testkit.Binary(ctx)
	if err != nil {
		return err
	}
	start := time.Now()
	consume := testkit.Command(ctx, binary, "consume", "--bootstrap-server", s.cluster.Bootstrap(), "--topic", t.name,
		"--from-beginning", "--max-messages", fmt.Sprint(records))
	if err := consume.Run(); err != nil { // Its output goes to the null device.
		return fmt.Errorf("tidemark consume: %w", err)
	}
	consumed := time.Since(start)
	s.record("search.consume", consumed.Seconds()/(searchedRounds*s.gibibytes()))

	var added int64
	for name, query := range map[string]string{"text": "contains=Order-0-", "field": "field=customer.id%3D0"} {
		start := time.Now()
		more, err := searchAll(ctx, s.cluster.Node(1), "topic="+t.name+"&"+query)
		if err != nil {
			return err
		}
		s.record("search."+name, time.Since(start).Seconds()/consumed.Seconds())
		added = max(added, more)
	}
	s.record("search.memory", float64(added)/mib)
	return nil
}

// writeOrders writes JSON of recordSize bytes, whose fields that are searched for come last.
func (s *side) writeOrders(ctx context.Context, t topic, records int) error {
	client, err := s.producer(t, kgo.ProducerBatchMaxBytes(megabyteBatch))
	if err != nil {
		return err
	}
	defer client.Close()
	var outcome kgo.FirstErrPromise
	for i := range records {
		tail := fmt.Sprintf(`","name":"order-%d-","customer":{"id":%d}}`, i, i)
		const head = `{"note":"`
		note := bytes.ReplaceAll(cut(s.payload.text, i, recordSize-len(head)-len(tail)), []byte(`"`), []byte(`'`))
		client.Produce(ctx, &kgo.Record{Partition: int32(i % t.partitions), Value: fmt.Append(nil, head, string(note), tail)}, outcome.Promise())
	}
	return outcome.Err()
}

// searchAll takes the steps that the page would, and returns the most that the node's memory rose meanwhile.
func searchAll(ctx context.Context, n *testkit.Node, query string) (added int64, err error) {
	before, err := n.Usage()
	if err != nil {
		return 0, err
	}
	var left json.RawMessage
	hits := 0
	for string(left) != "[]" {
		step, err := searchStep(ctx, "http://"+n.Properties[httpKey]+"/api/search?"+query, left)
		now, usageErr := n.Usage()
		if err = errors.Join(err, usageErr); err != nil {
			return 0, err
		}
		left, hits, added = step.Left, hits+len(step.Hits), max(added, now.Resident-before.Resident)
	}
	if hits != 1 {
		return 0, fmt.Errorf("the search for %s found %d records, not one", query, hits)
	}
	return added, nil
}

type stepOfSearch struct {
	Hits []struct{}
	Left json.RawMessage
}

func searchStep(ctx context.Context, url string, left json.RawMessage) (stepOfSearch, error) {
	method := http.MethodGet
	if left != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(left))
	if err != nil {
		return stepOfSearch{}, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return stepOfSearch{}, err
	}
	defer reply.Body.Close()
	var frame struct {
		Page  stepOfSearch
		Error string
	}
	if err = json.NewDecoder(reply.Body).Decode(&frame); err == nil && (frame.Error != "" || bytes.Contains(frame.Page.Left, []byte(`"problem"`))) {
		err = fmt.Errorf("%s: %s%s", url, frame.Error, frame.Page.Left)
	}
	return frame.Page, err
}
