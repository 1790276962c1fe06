package search

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// text finds a string in any case, also where JSON has escaped some of it.
type text struct {
	lower []byte
	ascii bool
	// escapable is set if some writer of JSON escapes one of its characters.
	escapable bool

	lowered, unescaped []byte // scratch
}

func newText(wanted string) *text {
	t := &text{ascii: !strings.ContainsFunc(wanted, func(r rune) bool { return r >= utf8.RuneSelf })}
	t.escapable = !t.ascii || strings.ContainsAny(wanted, "\"\\/<>&'+=`\n\r\t")
	t.lower = lowerUnicode(nil, []byte(wanted))
	return t
}

// index returns about where the text starts in data, or -1. The position is exact
// unless escapes, or letters whose cases differ in length, come before it.
func (t *text) index(data []byte) int {
	at := t.indexLiteral(data)
	if at < 0 && t.escapable && bytes.IndexByte(data, '\\') >= 0 {
		t.unescaped = unescape(t.unescaped[:0], data)
		at = t.indexLiteral(t.unescaped)
	}
	return min(at, len(data))
}

func (t *text) indexLiteral(data []byte) int {
	var ascii bool
	if t.lowered, ascii = lowerASCII(t.lowered, data); !ascii && !t.ascii {
		t.lowered = lowerUnicode(t.lowered[:0], data)
	}
	return bytes.Index(t.lowered, t.lower)
}

// lowerASCII overwrites dst, and reports whether data is all ASCII. It takes eight bytes
// at a time: bytes.ToLower allocates, and would be most of the cost of a search.
func lowerASCII(dst, data []byte) (lowered []byte, ascii bool) {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	size := len(data)
	dst = append(append(dst[:0], data...), 0, 0, 0, 0, 0, 0, 0)
	var seen uint64
	for rest := dst; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		low := word &^ highBits
		// A byte's high bit is set by the first sum from 'A' on, and by the second after 'Z'.
		upper := (low + (0x80-'A')*ones) &^ (low + (0x7f-'Z')*ones) &^ word & highBits
		binary.LittleEndian.PutUint64(rest, word|upper>>2)
		seen |= word
	}
	return dst[:size], seen&highBits == 0
}

// lowerUnicode appends to dst. It keeps bytes that are not UTF-8, which bytes.ToLower would make all alike.
func lowerUnicode(dst, data []byte) []byte {
	dst = slices.Grow(dst, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError {
			dst = append(dst, data[:size]...)
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r))) // Σ has two lower cases.
		}
		data = data[size:]
	}
	return dst
}

// unescape appends data to dst, with each of JSON's escapes replaced by its character.
func unescape(dst, data []byte) []byte {
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 {
			return append(dst, data...)
		}
		r, size := escapeAt(data[at:])
		dst, data = append(dst, data[:at]...), data[at+size:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(data, []byte(`\u`)) {
			low, size := escapeAt(data)
			r, data = utf16.DecodeRune(r, low), data[size:]
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// escapeAt reads the escape that starts data. A backslash that starts none stands for itself.
func escapeAt(data []byte) (r rune, size int) {
	if len(data) >= 6 && data[1] == 'u' {
		if code, err := strconv.ParseUint(string(data[2:6]), 16, 16); err == nil {
			return rune(code), 6
		}
	}
	if len(data) >= 2 {
		if i := strings.IndexByte(`"\/nrt`, data[1]); i >= 0 {
			return rune("\"\\/\n\r\t"[i]), 2
		}
	}
	return '\\', 1
}
