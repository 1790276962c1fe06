package telemetry

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func message(id protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), slices.Concat(parts...))
}

func gauge(name string, value float64, attributes ...string) []byte {
	point := protowire.AppendFixed64(protowire.AppendTag(nil, pointDouble, protowire.Fixed64Type), math.Float64bits(value))
	for pair := range slices.Chunk(attributes, 2) {
		point = append(point, message(pointAttributes, message(attributeKey, []byte(pair[0])), message(attributeValue, message(valueString, []byte(pair[1]))))...)
	}
	return message(dataResources, message(resourceScopes, message(scopeMetrics, message(metricName, []byte(name)), message(metricGauge, message(seriesPoints, point)))))
}

func subscribed(subscriptions ...map[string]string) *metadata.Image {
	var records []metadata.Record
	for i, settings := range subscriptions {
		records = append(records, &metadata.ConfigRecord{Resource: metadata.Resource{Type: kmsg.ConfigResourceTypeClientMetrics, Name: fmt.Sprint(i)}, Config: settings})
	}
	image, _ := metadata.Empty().Apply(records)
	return image
}

func seesAll(string) bool { return true }

func TestAClientGetsTheSumOfWhatItMatches(t *testing.T) {
	image := subscribed(
		map[string]string{"metrics": "a.,b.", "interval.ms": "2000", "match": "client_id=shop-.*"},
		map[string]string{"metrics": "b.,c.", "interval.ms": "600000", "match": "client_id=shop-1|other, client_software_name=java"},
		map[string]string{"metrics": "*", "match": "client_source_address=192\\.0\\.2\\.1"},
	)
	var s Service
	for want, from := range map[string]Sender{
		"[] 5m0s":       {Client: status.Client{ClientID: "my-shop-1"}, Software: "java"},
		"[a. b.] 2s":    {Client: status.Client{ClientID: "shop-12"}, Software: "java"},
		"[a. b. c.] 2s": {Client: status.Client{ClientID: "shop-1"}, Software: "java"},
		"[b. c.] 10m0s": {Client: status.Client{ClientID: "other"}, Software: "java"},
		"[*] 2s":        {Client: status.Client{ClientID: "shop-1"}, Host: "192.0.2.1"},
	} {
		if terms := s.Terms(image, from); fmt.Sprint(terms.Metrics, terms.Interval) != want {
			t.Errorf("%+v gets %+v, want %s", from, terms, want)
		}
	}
}

func TestPushesAreCheckedKeptAndForgotten(t *testing.T) {
	var bomb bytes.Buffer
	w := gzip.NewWriter(&bomb)
	_, _ = w.Write(make([]byte, MaxBytes+1))
	_ = w.Close()
	var s Service
	image, from, now := subscribed(map[string]string{"metrics": "a.", "interval.ms": "1000"}), Sender{Instance: [16]byte{1}}, time.Unix(0, 0)
	id := new(Service).Terms(image, from).ID // as another broker gave it
	good := slices.Concat(gauge("a.x", 1, "topic", "t", "node", "1"), gauge("a.x", 2, "node", "1", "topic", "t"), gauge("a.nan", math.NaN()), gauge("unasked", 3))
	for i, step := range []struct {
		wait time.Duration
		req  kmsg.PushTelemetryRequest
		want error
	}{
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id + 1}, kerr.UnknownSubscriptionID},
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id, CompressionType: 5}, kerr.UnsupportedCompressionType},
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id, Metrics: make([]byte, MaxBytes+1)}, kerr.TelemetryTooLarge},
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id, Metrics: bomb.Bytes(), CompressionType: 1}, kerr.TelemetryTooLarge},
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id, Metrics: good[:len(good)-1]}, kerr.InvalidRecord},
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id, Metrics: gauge("a.old", 1)}, nil},
		{time.Millisecond, kmsg.PushTelemetryRequest{SubscriptionID: id}, kerr.ThrottlingQuotaExceeded},
		{0, kmsg.PushTelemetryRequest{SubscriptionID: id, Metrics: good, Terminating: true}, nil},
		{time.Second, kmsg.PushTelemetryRequest{SubscriptionID: id}, kerr.InvalidRequest},
	} {
		now = now.Add(step.wait)
		if err := s.Push(image, from, &step.req, now); !errors.Is(err, step.want) {
			t.Errorf("step %d: got %v, want %v", i, err, step.want)
		}
	}
	if kept, _ := s.Latest(now, seesAll); len(kept) != 1 || !slices.Equal(kept[0].Points, []status.Point{{Metric: "a.x", Topic: "t", Labels: "node=1", Value: 1}}) {
		t.Errorf("it keeps %+v", kept)
	}
	if kept, _ := s.Latest(now, func(string) bool { return false }); len(kept[0].Points) > 0 {
		t.Errorf("a hidden topic shows: %+v", kept)
	}
	if kept, _ := s.Latest(now.Add(minExpiry), seesAll); len(kept) > 0 || s.points > 0 {
		t.Errorf("it never forgets %+v", kept)
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	var s Service
	var data []byte
	for i := range 2 * maxPoints {
		data = append(data, gauge(fmt.Sprint(i), 1)...)
	}
	image, now := subscribed(map[string]string{"metrics": "*"}), time.Unix(0, 0)
	for i := range byte(12) {
		from := Sender{Instance: [16]byte{1, i}}
		if err := s.Push(image, from, &kmsg.PushTelemetryRequest{SubscriptionID: s.Terms(image, from).ID, Metrics: data}, now); err != nil {
			t.Fatal(err)
		}
	}
	if kept, dropped := s.Latest(now, seesAll); len(kept) != 10 || len(kept[0].Points) != maxPoints || dropped != 2 {
		t.Errorf("it keeps %d instances, and dropped %d", len(kept), dropped)
	}
}

func TestNeitherOneUserNorClosedClientsKeepOthersOut(t *testing.T) {
	var s Service
	image, now := subscribed(map[string]string{"metrics": "*"}), time.Unix(0, 0)
	push := func(user string, n int, terminating bool) {
		for i := range n {
			from := Sender{Instance: [16]byte{1, byte(i), byte(i >> 8)}, Client: status.Client{User: user}}
			req := &kmsg.PushTelemetryRequest{SubscriptionID: s.Terms(image, from).ID, Metrics: gauge("x", 1), Terminating: terminating}
			if err := s.Push(image, from, req, now); err != nil {
				t.Fatal(err)
			}
		}
	}
	expect := func(at time.Time, want string) {
		t.Helper()
		kept, _ := s.Latest(at, seesAll)
		byUser := map[string]int{}
		for _, instance := range kept {
			byUser[instance.User]++
		}
		if fmt.Sprint(byUser) != want {
			t.Errorf("it keeps %v, want %s", byUser, want)
		}
	}
	push("flood", 1010, false)
	push("ann", 3, false)
	push("script", 2, true)
	expect(now, "map[ann:3 flood:995 script:2]")
	expect(now.Add(minExpiry+time.Second), "map[ann:3 flood:995]")
	if expect(now.Add(time.Hour), "map[]"); s.points != 0 || len(s.byUser) > 0 {
		t.Errorf("it still counts %d points, and %v", s.points, s.byUser)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(gauge("a\xff", 1, "topic", "t", "k", string(bytes.Repeat([]byte("\xffé"), 200))))
	f.Fuzz(func(t *testing.T, data []byte) {
		points, _ := decode(data)
		for _, p := range points {
			for _, label := range []string{p.Metric, p.Topic, p.Labels} {
				if len(label) > maxTextBytes || !utf8.ValidString(label) {
					t.Errorf("%q is no label", label)
				}
			}
		}
	})
}
