package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// field ties a key to the variable that it fills. On failure, set leaves the
// variable alone, and its error is the cure: what to write instead.
type field struct {
	kind kmsg.ConfigType
	set  func(text string) error
}

func (f field) parse(text string) error { return f.set(strings.TrimSpace(text)) }

// whole parses an integer of Kafka's type kind that is at least low.
func whole(kind kmsg.ConfigType, low int64, store func(int64)) field {
	high := int64(math.MaxInt64)
	switch kind {
	case kmsg.ConfigTypeShort:
		high = math.MaxInt16
	case kmsg.ConfigTypeInt:
		high = math.MaxInt32
	}
	return field{kind, func(text string) error {
		v, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err != nil && !errors.Is(err, strconv.ErrRange):
			return errors.New("write a whole number in plain digits, with no unit or separator")
		case v < low:
			return fmt.Errorf("write a number that is at least %d", low)
		case v > high || err != nil:
			return fmt.Errorf("write a number that is at most %d", high)
		}
		store(v)
		return nil
	}}
}

// Kafka's integer types.
const (
	short = kmsg.ConfigTypeShort
	i32   = kmsg.ConfigTypeInt
	i64   = kmsg.ConfigTypeLong
)

func number[T int | int16 | int32 | int64](p *T, kind kmsg.ConfigType, low int64) field {
	return whole(kind, low, func(v int64) { *p = T(v) })
}

// limit is a number for which anything negative means Unlimited.
func limit(p *int64) field {
	return whole(i64, math.MinInt64, func(v int64) {
		if *p = v; v < 0 {
			*p = Unlimited
		}
	})
}

// duration is a number of units. Negative and overlong ones mean Forever.
func duration(p *time.Duration, unit time.Duration, kind kmsg.ConfigType, low int64) field {
	return whole(kind, low, func(v int64) {
		if *p = Forever; v >= 0 && v <= int64(Forever/unit) {
			*p = time.Duration(v) * unit
		}
	})
}

func millis(p *time.Duration, kind kmsg.ConfigType, low int64) field {
	return duration(p, time.Millisecond, kind, low)
}

// scaled feeds f from a key that counts in a larger unit.
func scaled(f field, scale int64) field {
	return field{i32, func(text string) error {
		if err := whole(i32, math.MinInt32, func(int64) {}).set(text); err != nil {
			return err
		}
		return f.set(rescale(text, scale))
	}}
}

func rescale(text string, scale int64) string {
	v, err := strconv.ParseInt(text, 10, 32)
	switch {
	case scale == 1 || err != nil:
		return text
	case v < 0:
		return "-1"
	}
	return strconv.FormatInt(v*scale, 10)
}

func decimal(low, high float64, store func(float64)) field {
	return field{kmsg.ConfigTypeDouble, func(text string) error {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil || !(v >= low && v <= high) {
			return fmt.Errorf("write a number from %g to %g, with a point for decimals", low, high)
		}
		store(v)
		return nil
	}}
}

func boolean(p *bool) field {
	return field{kmsg.ConfigTypeBoolean, func(text string) error {
		on := strings.EqualFold(text, "true")
		if !on && !strings.EqualFold(text, "false") {
			return errors.New("write true or false")
		}
		*p = on
		return nil
	}}
}

// parsed makes a field from a parser.
func parsed[T any](p *T, kind kmsg.ConfigType, parse func(string) (T, error)) field {
	return field{kind, func(text string) error {
		v, err := parse(text)
		if err == nil {
			*p = v
		}
		return err
	}}
}

// listOf makes a field of comma-separated items from the parser of one.
func listOf[T any](p *[]T, parse func(string) (T, error)) field {
	return parsed(p, kmsg.ConfigTypeList, func(text string) ([]T, error) {
		var items []T
		for _, item := range SplitList(text) {
			v, err := parse(item)
			if err != nil {
				return nil, err
			}
			items = append(items, v)
		}
		return items, nil
	})
}

// SplitList returns the items of a comma-separated value, trimmed, without
// empty ones.
func SplitList(text string) []string { return split(text, ",") }

func split(text, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func plain(text string) (string, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New(`remove the control character; in a file, a backslash starts an escape, so write \\ or / in paths`)
	}
	return text, nil
}

func word(p *string) field { return parsed(p, kmsg.ConfigTypeString, plain) }

// oneOf returns a parser of the choices, spelt exactly.
func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("write one of %s", strings.Join(choices, ", "))
		}
		return text, nil
	}
}

// anyCase returns a parser of the choices that ignores case.
func anyCase(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
			text = choices[i]
		}
		return oneOf(choices...)(text)
	}
}

func choice(p *string, parse func(string) (string, error)) field {
	return parsed(p, kmsg.ConfigTypeString, parse)
}

// builtIn is the field of a key that names a Java class, where Tidemark has
// the equal of only the given ones. It notes in p whether one is named.
func builtIn(p *bool, kind kmsg.ConfigType, classes ...string) field {
	return parsed(p, kind, func(text string) (bool, error) {
		switch {
		case text == "" || slices.Contains(classes, text):
			return text != "", nil
		case len(classes) == 0:
			return false, errors.New("remove it: Tidemark cannot load Java classes, so this one's rules would not be enforced")
		}
		return false, fmt.Errorf("write %s or remove it: Tidemark cannot load Java classes, so this one's rules would not be enforced", classes[0])
	})
}

// Fields of keys whose text is read by name, through Settings or Node.Raw.
func rawText() field   { return word(new(string)) }
func rawList() field   { return listOf(new([]string), plain) }
func rawFlag() field   { return boolean(new(bool)) }
func rawSecret() field { return secret(new(string)) }

func rawNumber(kind kmsg.ConfigType, low int64) field { return whole(kind, low, func(int64) {}) }

func secret(p *string) field {
	return field{kmsg.ConfigTypePassword, func(text string) error { *p = text; return nil }}
}

// onlyOff is the field of a switch that it would be unsafe to ignore.
func onlyOff(reason string) field {
	return field{kmsg.ConfigTypeBoolean, func(text string) error {
		if !strings.EqualFold(text, "false") {
			return errors.New("write false or remove it: " + reason)
		}
		return nil
	}}
}
