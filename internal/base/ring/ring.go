// Package ring keeps the latest values of a series.
package ring

import "slices"

// Ring takes memory only as it fills. It has no lock, and its zero value is empty.
type Ring[T any] struct {
	values []T
	oldest int
}

// Add drops the oldest value if there are limit already. The limit must not change.
func (r *Ring[T]) Add(value T, limit int) {
	if len(r.values) < limit {
		r.values = append(r.values, value)
		return
	}
	r.values[r.oldest] = value
	r.oldest = (r.oldest + 1) % limit
}

// List returns a copy of the values, oldest first.
func (r *Ring[T]) List() []T { return slices.Concat(r.values[r.oldest:], r.values[:r.oldest]) }
