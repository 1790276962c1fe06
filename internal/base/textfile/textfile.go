// Package textfile reads the text files that users write, however their editor
// saved them. It holds no state.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// maxBytes is far above any settings file or plan, and stops a wrong path from
// filling the memory.
const maxBytes = 256 << 20

// Read returns the file's text, as Decode does.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is larger than %d MiB: check the path", path, maxBytes>>20)
	}
	return Decode(data), nil
}

// Decode returns data as UTF-8 with "\n" line ends and no byte order mark. It
// reads UTF-8 and UTF-16, and takes anything else for ISO 8859-1, as Java does.
func Decode(data []byte) string {
	if enc := detect(data); enc != nil {
		data, _ = enc.NewDecoder().Bytes(data) // These decoders replace what they cannot read.
	}
	// Files joined with cat have marks in the middle; DOS editors end one with Ctrl-Z.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "").Replace(string(data))
	return strings.TrimSuffix(text, "\x1a")
}

// detect returns nil for UTF-8.
func detect(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case utf8.Valid(data):
		return nil
	case bytes.HasPrefix(data, []byte("\uFEFF")):
		return unicode.UTF8
	}
	return charmap.ISO8859_1
}
