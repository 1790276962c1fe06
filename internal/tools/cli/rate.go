package cli

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// byteRate is a flag's number of bytes per second.
type byteRate int64

var rateForm = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmg])(i?))?b?(?:/s)?$`)

func (r *byteRate) Set(text string) error {
	match := rateForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return errors.New("write bytes per second, as 50000000, 50MB or 50MiB")
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		base := map[string]float64{"": 1000, "i": 1024}[match[3]]
		n *= math.Pow(base, float64(1+strings.Index("kmg", match[2])))
	} else if strings.Contains(match[1], ".") {
		return errors.New("write a whole number of bytes, with no separator")
	}
	*r = byteRate(min(math.Ceil(n), 1<<62))
	return nil
}

func (r *byteRate) String() string { return screen.Bytes(int64(*r)) + "/s" }

func (r *byteRate) Type() string { return "bytes" }
