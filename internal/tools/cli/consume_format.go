package cli

import (
	"bufio"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// recordFormat prints records as Kafka's console consumer does, or as JSON.
type recordFormat struct {
	json     bool
	terminal bool // records must not steer it; a pipe gets their bytes as they are

	timestamp, partition, offset, delivery, epoch, headers, key, value bool
	separator, lineEnd, headerSeparator, null                          string
}

func newRecordFormat(settings *properties, json, terminal bool) *recordFormat {
	return &recordFormat{
		json: json, terminal: terminal,
		timestamp:       settings.flag("print.timestamp", false),
		partition:       settings.flag("print.partition", false),
		offset:          settings.flag("print.offset", false),
		delivery:        settings.flag("print.delivery", false),
		epoch:           settings.flag("print.epoch", false),
		headers:         settings.flag("print.headers", false),
		key:             settings.flag("print.key", false),
		value:           settings.flag("print.value", true),
		separator:       settings.text("key.separator", "\t"),
		lineEnd:         settings.text("line.separator", "\n"),
		headerSeparator: settings.text("headers.separator", ","),
		null:            settings.text("null.literal", "null"),
	}
}

// write leaves any error for out's Flush to report.
func (f *recordFormat) write(out *bufio.Writer, r *kgo.Record, d decoded) {
	if f.json {
		line, _ := screen.EncodeJSON(wholeRecord(r, d).Export(), "") // All of it has a JSON form.
		_, _ = out.WriteString(line)
		return
	}
	fields := make([]string, 0, 8)
	if f.timestamp {
		kind := "CreateTime:"
		if r.Attrs.TimestampType() == 1 {
			kind = "LogAppendTime:"
		}
		fields = append(fields, kind+strconv.FormatInt(r.Timestamp.UnixMilli(), 10))
	}
	if f.partition {
		fields = append(fields, "Partition:"+strconv.Itoa(int(r.Partition)))
	}
	if f.offset {
		fields = append(fields, "Offset:"+strconv.FormatInt(r.Offset, 10))
	}
	if f.delivery && r.DeliveryCount() > 0 {
		fields = append(fields, "Delivery:"+strconv.Itoa(int(r.DeliveryCount())))
	} else if f.delivery {
		fields = append(fields, "Delivery:NOT_PRESENT")
	}
	if f.epoch {
		fields = append(fields, "Epoch:"+strconv.Itoa(int(r.LeaderEpoch)))
	}
	if f.headers {
		fields = append(fields, f.headerText(r.Headers))
	}
	if f.key {
		fields = append(fields, f.text(d.key.Shown()))
	}
	if f.value {
		fields = append(fields, f.text(d.value.Shown()))
	}
	_, _ = out.WriteString(strings.Join(fields, f.separator))
	_, _ = out.WriteString(f.lineEnd)
}

func (f *recordFormat) text(data []byte) string {
	switch {
	case data == nil:
		return f.null
	case f.terminal:
		return screen.Clean(string(data))
	}
	return string(data)
}

func (f *recordFormat) headerText(headers []kgo.RecordHeader) string {
	if len(headers) == 0 {
		return "NO_HEADERS"
	}
	pairs := make([]string, len(headers))
	for i, h := range headers {
		pairs[i] = f.text([]byte(h.Key)) + ":" + f.text(h.Value)
	}
	return strings.Join(pairs, f.headerSeparator)
}
