// Package textfile reads the text files that users write. It holds no state.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is far above any settings file or plan, and stops a wrong path from
// filling the memory.
const maxBytes = 256 << 20

// Read returns the file's text with "\n" line ends. The file is UTF-8, unless a
// byte order mark says UTF-16. Stray bytes are no error here, since they may lie
// in a comment: pass each value to Check.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is larger than %d MiB: check the path", path, maxBytes>>20)
	}
	// Files joined with cat have byte order marks in the middle.
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "").Replace(string(data)), nil
}

// Check refuses a piece of a file in which Read met bytes that are not text.
func Check(text string) error {
	if strings.ContainsAny(text, string(utf8.RuneError)+"\x00") {
		return errors.New("this is not valid text: save the file as UTF-8")
	}
	return nil
}
