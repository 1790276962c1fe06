package wire_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// fill gives every field a random value.
func fill(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i), random)
			}
		}
	case reflect.Slice:
		n := random.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(v.Index(i), random)
		}
	case reflect.Pointer:
		if random.IntN(2) == 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), random)
		}
	case reflect.String:
		v.SetString(strings.Repeat("\x7f", random.IntN(200)))
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		v.SetInt(random.Int64())
	}
}

// elements counts the array elements in a decoded value.
func elements(v reflect.Value) (n int) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return elements(v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			n += elements(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			n += 1 + elements(v.Index(i))
		}
	}
	return n
}

func decoded(key, version int16, body []byte) (int, error) {
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	err := req.ReadFrom(body)
	return elements(reflect.ValueOf(req).Elem()), err
}

func TestLayoutCountsWhatDecodingAllocates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tagged := map[kmsg.Key]bool{kmsg.Fetch: true, kmsg.FetchSnapshot: true, kmsg.BrokerHeartbeat: true, kmsg.UpdateMetadata: true}
	for key := range int16(kmsg.MaxKey + 1) {
		for version := range kmsg.RequestForKey(key).MaxVersion() + 1 {
			layout := wire.NewLayout(key, version)
			for range 10 {
				req := kmsg.RequestForKey(key)
				fill(reflect.ValueOf(req).Elem(), random)
				req.SetVersion(version)
				body := req.AppendTo(nil)
				want, err := decoded(key, version, body)
				if got, _ := layout.Entries(body); err != nil || got < want || got > want && (!req.IsFlexible() || !tagged[kmsg.Key(key)]) {
					t.Errorf("%s v%d: counted %d entries, decoded %d: %v", kmsg.NameForKey(key), version, got, want, err)
					break
				}
			}
		}
	}
}

func FuzzLayout(f *testing.F) {
	f.Add(uint8(3), uint8(0), []byte{0, 0, 0, 2, 0, 0, 0, 0})
	f.Add(uint8(0), uint8(9), []byte{0, 0, 1, 0, 0, 0, 1, 2, 1, 2, 0, 0, 0, 0, 1, 0, 0, 0})
	f.Fuzz(func(t *testing.T, k, v uint8, body []byte) {
		key := int16(k % (kmsg.MaxKey + 1))
		version := int16(v) % (kmsg.RequestForKey(key).MaxVersion() + 1)
		want, _ := decoded(key, version, body)
		if got, _ := wire.NewLayout(key, version).Entries(body); got < want {
			t.Errorf("counted %d entries, decoded %d", got, want)
		}
	})
}
