package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// maxLineBytes is the largest request that brokers take by default.
const maxLineBytes = 100 << 20

// eachLine calls visit with each line, which is valid only during the call.
// Unless raw is set, it reads text as Windows saves it, too.
func eachLine(ctx context.Context, input io.Reader, raw bool, visit func(number int, line []byte) error) error {
	// The decoder waits for three bytes, which would hold back a short line from a keyboard.
	decode := !raw && !screen.IsTerminal(input)
	input = &interruptibleReader{ctx: ctx, input: input, buffer: make([]byte, 64<<10)}
	if decode {
		input = transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	}
	source := &failureRecorder{Reader: input}
	lines := bufio.NewScanner(source)
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		atEOF = atEOF && source.err == nil // A line cut short by a failure is no record.
		advance, line, err := bufio.ScanLines(data, atEOF)
		if raw && advance > 0 {
			line = bytes.TrimSuffix(data[:advance], []byte("\n"))
		}
		return advance, line, err
	})
	number := 1
	for ; lines.Scan(); number++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(number, lines.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MiB: is the input text?", number, maxLineBytes>>20)
	}
	return lines.Err()
}

type failureRecorder struct {
	io.Reader
	err error
}

func (f *failureRecorder) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}

// interruptibleReader reads into a buffer of its own, which an abandoned read
// may go on writing to.
type interruptibleReader struct {
	ctx    context.Context
	input  io.Reader
	buffer []byte
}

func (r *interruptibleReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	buffer := r.buffer[:min(len(p), len(r.buffer))]
	n, err := interruptibly(r.ctx, func() (int, error) { return r.input.Read(buffer) })
	return copy(p, buffer[:n]), err
}

// lineParser splits a line as Kafka's console producer does: headers, key, value.
type lineParser struct {
	template                      kgo.Record
	keys, headers, lenient        bool
	keyEnd, headersEnd            []byte
	headerSeparator, headerKeyEnd []byte
	nullMarker                    string
}

func newLineParser(settings *properties) *lineParser {
	return &lineParser{
		keys:            settings.flag("parse.key", false),
		keyEnd:          []byte(settings.text("key.separator", "\t")),
		headers:         settings.flag("parse.headers", false),
		headersEnd:      []byte(settings.text("headers.delimiter", "\t")),
		headerSeparator: []byte(settings.text("headers.separator", ",")),
		headerKeyEnd:    []byte(settings.text("headers.key.separator", ":")),
		nullMarker:      settings.text("null.marker", ""),
		lenient:         settings.flag("ignore.error", false),
	}
}

func (p *lineParser) parse(line []byte) (*kgo.Record, error) {
	record := p.template
	record.Headers = slices.Clip(record.Headers)
	line = append([]byte{}, line...) // An empty line is an empty value, not a null one.
	if p.headers {
		headers, rest, found := bytes.Cut(line, p.headersEnd)
		if !found && !p.lenient {
			return nil, fmt.Errorf("no %q ends the headers: add one, or set --reader-property headers.delimiter", p.headersEnd)
		}
		if found {
			if err := p.parseHeaders(&record, headers); err != nil {
				return nil, err
			}
			line = rest
		}
	}
	if p.keys {
		key, rest, found := bytes.Cut(line, p.keyEnd)
		if !found && !p.lenient {
			return nil, fmt.Errorf("no %q ends the key: add one, or set --key-separator", p.keyEnd)
		}
		if found {
			record.Key, line = p.nullable(key), rest
		}
	}
	record.Value = p.nullable(line)
	return &record, nil
}

func (p *lineParser) parseHeaders(record *kgo.Record, text []byte) error {
	if p.nullable(text) == nil {
		return nil
	}
	for header := range bytes.SplitSeq(text, p.headerSeparator) {
		name, value, found := bytes.Cut(header, p.headerKeyEnd)
		if !found && !p.lenient {
			return fmt.Errorf("no %q ends the name of a header: add one, or set --reader-property headers.key.separator", p.headerKeyEnd)
		}
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(name), Value: p.nullable(value)})
	}
	return nil
}

func (p *lineParser) nullable(text []byte) []byte {
	if p.nullMarker != "" && string(text) == p.nullMarker {
		return nil
	}
	return text
}
