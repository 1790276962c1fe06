package planfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

// Offset is one row of a file of group offsets.
type Offset struct {
	Line      int
	Group     string // empty in a file for one group
	Topic     string
	Partition int32
	Offset    int64
}

// ReadOffsets reads rows of [group,]topic,partition,offset, also as a
// spreadsheet saves them: with semicolons or tabs, a header and empty rows.
func ReadOffsets(path string) ([]Offset, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.Comment, reader.FieldsPerRecord = delimiter(text), '#', -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var offsets []Offset
	seen := make(map[Offset]int)
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		for len(fields) > 0 && fields[len(fields)-1] == "" {
			fields = fields[:len(fields)-1]
		}
		if len(fields) == 0 || len(offsets) == 0 && preamble(fields) {
			continue
		}
		line, _ := reader.FieldPos(0)
		o, err := parseOffset(fields)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
		key := Offset{Group: o.Group, Topic: o.Topic, Partition: o.Partition}
		if earlier, ok := seen[key]; ok {
			return nil, fmt.Errorf("%s:%d: %s-%d already has an offset on line %d: keep one of the two", path, line, o.Topic, o.Partition, earlier)
		}
		seen[key], o.Line = line, line
		offsets = append(offsets, o)
	}
	if err := checkGroups(path, offsets); err != nil {
		return nil, err
	}
	return offsets, nil
}

// checkGroups refuses a row that has lost its group, and so would apply to all.
func checkGroups(path string, offsets []Offset) error {
	if len(offsets) == 0 {
		return fmt.Errorf("%s lists no offsets", path)
	}
	bare := slices.IndexFunc(offsets, func(o Offset) bool { return o.Group == "" })
	if bare >= 0 && slices.ContainsFunc(offsets, func(o Offset) bool { return o.Group != "" }) {
		return fmt.Errorf("%s:%d: this row names no group, though others do: name it in every row, or in none", path, offsets[bare].Line)
	}
	return nil
}

// delimiter picks the commonest of the characters that no topic's name holds.
func delimiter(text string) rune {
	return slices.MaxFunc([]rune(",;\t|"), func(a, b rune) int {
		return strings.Count(text, string(a)) - strings.Count(text, string(b))
	})
}

// preamble recognizes Excel's "sep=" line, and a header with the usual order.
func preamble(fields []string) bool {
	n := len(fields)
	return strings.HasPrefix(fields[0], "sep=") ||
		n >= 3 && strings.EqualFold(fields[n-2], "partition") && strings.Contains(strings.ToLower(fields[n-1]), "offset")
}

func parseOffset(fields []string) (o Offset, err error) {
	row := strings.ToLower(strings.Join(fields, ","))
	if err := textfile.Check(row); err != nil {
		return o, err
	}
	if strings.Contains(row, "partition") && !strings.ContainsAny(row, "0123456789") {
		return o, errors.New("the columns must be topic,partition,offset or group,topic,partition,offset, in that order and with no others")
	}
	if len(fields) == 4 {
		o.Group, fields = fields[0], fields[1:]
	}
	if len(fields) != 3 || fields[0] == "" {
		return o, errors.New("write each row as topic,partition,offset or group,topic,partition,offset")
	}
	partition, err := strconv.ParseUint(fields[1], 10, 31)
	if err != nil {
		return o, fmt.Errorf("the partition is %q: write it in plain digits, in a row of topic,partition,offset", fields[1])
	}
	offset, err := strconv.ParseUint(fields[2], 10, 63)
	if err != nil {
		return o, fmt.Errorf("the offset is %q: write it in plain digits, with no separator or exponent", fields[2])
	}
	o.Topic, o.Partition, o.Offset = fields[0], int32(partition), int64(offset)
	return o, nil
}
