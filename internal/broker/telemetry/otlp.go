package telemetry

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// A push is OpenTelemetry's MetricsData. It is read in place, since generated types would take
// a hundred times the size of a hostile one. These are the numbers of the fields in metrics.proto.
const (
	dataResources, resourceScopes, scopeMetrics = 1, 2, 2
	metricName, metricGauge, metricSum          = 1, 5, 7
	seriesPoints                                = 1
	pointDouble, pointInt, pointAttributes      = 4, 6, 7
	attributeKey, attributeValue                = 1, 2
	valueString, valueBool, valueInt            = 1, 2, 3
)

const (
	// maxPoints bounds what is kept of one push, and maxAttributes of one point.
	maxPoints, maxAttributes = 1000, 16
	maxTextBytes             = 255
)

var errMalformed = errors.New("the metrics are not OpenTelemetry's MetricsData")

// field is one of a message: bytes if it has a length, and otherwise a number.
type field struct {
	id     protowire.Number
	kind   protowire.Type
	bytes  []byte
	number uint64
}

type decoder struct {
	points []status.Point
	err    error
}

// each visits a message's fields, until the first error in any message.
func (d *decoder) each(message []byte, visit func(field)) {
	for len(message) > 0 && d.err == nil {
		id, kind, n := protowire.ConsumeTag(message)
		f := field{id: id, kind: kind}
		if n > 0 {
			switch message = message[n:]; kind {
			case protowire.BytesType:
				f.bytes, n = protowire.ConsumeBytes(message)
			case protowire.VarintType:
				f.number, n = protowire.ConsumeVarint(message)
			case protowire.Fixed64Type:
				f.number, n = protowire.ConsumeFixed64(message)
			case protowire.Fixed32Type:
				_, n = protowire.ConsumeFixed32(message)
			default:
				n = -1
			}
		}
		if n < 0 {
			d.err = errMalformed
			return
		}
		message = message[n:]
		visit(f)
	}
}

// in visits the messages or strings in one field of a message.
func (d *decoder) in(message []byte, id protowire.Number, visit func([]byte)) {
	d.each(message, func(f field) {
		if f.id == id && f.kind == protowire.BytesType {
			visit(f.bytes)
		}
	})
}

func text(b []byte) string { return fit(string(b[:min(len(b), maxTextBytes)])) }

// fit makes a label's value of a text. It leaves its own result as it is.
func fit(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), maxTextBytes)], ""))
}

// decode returns the first maxPoints of the gauges and sums, in order and each series once.
func decode(data []byte) ([]status.Point, error) {
	var d decoder
	d.in(data, dataResources, func(resource []byte) {
		d.in(resource, resourceScopes, func(scope []byte) { d.in(scope, scopeMetrics, d.metric) })
	})
	compare := func(a, b status.Point) int {
		return cmp.Or(cmp.Compare(a.Metric, b.Metric), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Labels, b.Labels))
	}
	slices.SortStableFunc(d.points, compare)
	return slices.CompactFunc(d.points, func(a, b status.Point) bool { return compare(a, b) == 0 }), d.err
}

func (d *decoder) metric(message []byte) {
	var name string
	d.in(message, metricName, func(b []byte) { name = text(b) })
	for _, kind := range []protowire.Number{metricGauge, metricSum} {
		d.in(message, kind, func(series []byte) {
			d.in(series, seriesPoints, func(point []byte) { d.point(name, point) })
		})
	}
}

func (d *decoder) point(metric string, message []byte) {
	if metric == "" || len(d.points) == maxPoints {
		return
	}
	p, labels := status.Point{Metric: metric, Value: math.NaN()}, []string{}
	d.each(message, func(f field) {
		switch {
		case f.id == pointDouble && f.kind == protowire.Fixed64Type:
			p.Value = math.Float64frombits(f.number)
		case f.id == pointInt && f.kind == protowire.Fixed64Type:
			p.Value = float64(int64(f.number))
		case f.id == pointAttributes && len(labels) < maxAttributes:
			if key, value := d.attribute(f.bytes); key == "topic" {
				p.Topic = value
			} else {
				labels = append(labels, key+"="+value)
			}
		}
	})
	// Java's client sends NaN for an average of nothing.
	if !math.IsNaN(p.Value) && !math.IsInf(p.Value, 0) {
		slices.Sort(labels)
		p.Labels = fit(strings.Join(labels, ","))
		d.points = append(d.points, p)
	}
}

func (d *decoder) attribute(message []byte) (key, value string) {
	d.in(message, attributeKey, func(b []byte) { key = text(b) })
	d.in(message, attributeValue, func(b []byte) {
		d.each(b, func(f field) {
			switch f.id {
			case valueString:
				value = text(f.bytes)
			case valueBool:
				value = strconv.FormatBool(f.number != 0)
			case valueInt:
				value = strconv.FormatInt(int64(f.number), 10)
			}
		})
	})
	return key, value
}
