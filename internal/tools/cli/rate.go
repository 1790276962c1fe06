package cli

import (
	"errors"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// byteRate is a flag's number of bytes per second.
type byteRate int64

// ambiguousNumber matches 1,5MB and 50.000, which mean different sizes in different locales.
var ambiguousNumber = regexp.MustCompile(`,|\.\d* ?b?$`)

func (r *byteRate) Set(text string) error {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/s")
	n, err := humanize.ParseBytes(text)
	if err != nil || ambiguousNumber.MatchString(text) {
		return errors.New("write bytes per second with no separator, as 50000000, 50MB or 50MiB")
	}
	*r = byteRate(min(n, 1<<62))
	return nil
}

func (r *byteRate) String() string { return screen.Bytes(int64(*r)) + "/s" }

func (r *byteRate) Type() string { return "bytes" }
