package monitor

import (
	"iter"
	"reflect"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Errors counts the error codes in responses, by API, without a lock. As in Kafka, each
// partition or other item counts by itself. The zero value is ready for use.
type Errors struct {
	byKey [kmsg.MaxKey + 1]atomic.Pointer[apiErrors]
}

type apiErrors struct {
	response reflect.Type
	fields   *errorFields
	counts   [256]atomic.Int64 // by code + 1, since the lowest is -1
}

// errorFields is where a struct of kmsg's holds error codes.
type errorFields struct {
	codes  []int
	nested []nestedFields
}

// nestedFields is a field that is a struct, or a slice of them.
type nestedFields struct {
	index int
	*errorFields
}

// errorFieldsOf returns nil for a type that holds no error code.
func errorFieldsOf(t reflect.Type) *errorFields {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var found errorFields
	for i := range t.NumField() {
		if f := t.Field(i); f.Name == "ErrorCode" || f.Name == "AcknowledgeErrorCode" {
			found.codes = append(found.codes, i)
		} else if inner := errorFieldsOf(f.Type); inner != nil {
			found.nested = append(found.nested, nestedFields{i, inner})
		}
	}
	if found.codes == nil && found.nested == nil {
		return nil
	}
	return &found
}

func (e *Errors) of(key int16) *apiErrors {
	if known := e.byKey[key].Load(); known != nil {
		return known
	}
	response := reflect.TypeOf(kmsg.ResponseForKey(key)).Elem()
	e.byKey[key].CompareAndSwap(nil, &apiErrors{response: response, fields: errorFieldsOf(response)})
	return e.byKey[key].Load()
}

// Add counts one error code, unless it is 0.
func (e *Errors) Add(key, code int16) {
	if code != 0 {
		e.of(key).add(code)
	}
}

func (a *apiErrors) add(code int16) {
	if i := int(code) + 1; code != 0 && i >= 0 && i < len(a.counts) {
		a.counts[i].Add(1)
	}
}

// AddResponse counts all the error codes in a response.
func (e *Errors) AddResponse(resp kmsg.Response) {
	a, value := e.of(resp.Key()), reflect.Indirect(reflect.ValueOf(resp))
	if a.fields != nil && value.Type() == a.response {
		a.addIn(value, a.fields)
	}
}

func (a *apiErrors) addIn(v reflect.Value, fields *errorFields) {
	if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			a.addIn(v.Index(i), fields)
		}
		return
	}
	for _, i := range fields.codes {
		a.add(int16(v.Field(i).Int()))
	}
	for _, n := range fields.nested {
		a.addIn(v.Field(n.index), n.errorFields)
	}
}

// APIError is an error code in the responses of one API.
type APIError struct{ Key, Code int16 }

// All yields the counts that are not zero.
func (e *Errors) All() iter.Seq2[APIError, int64] {
	return func(yield func(APIError, int64) bool) {
		for key := range e.byKey {
			a := e.byKey[key].Load()
			for i := 0; a != nil && i < len(a.counts); i++ {
				if n := a.counts[i].Load(); n > 0 && !yield(APIError{int16(key), int16(i - 1)}, n) {
					return
				}
			}
		}
	}
}
