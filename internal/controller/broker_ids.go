package controller

import (
	"slices"
	"strconv"
	"strings"
)

// Lists of broker ids are shared with images, so these never write to one.

// only returns the items that keep accepts, or nil.
func only[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func without(ids []int32, unwanted ...int32) []int32 {
	if len(unwanted) == 0 {
		return ids
	}
	return only(ids, func(id int32) bool { return !slices.Contains(unwanted, id) })
}

func within[T comparable](ids, wanted []T) []T {
	return only(ids, func(id T) bool { return slices.Contains(wanted, id) })
}

// with appends those of more that ids lacks.
func with(ids []int32, more ...int32) []int32 {
	return append(slices.Clip(ids), without(more, ids...)...)
}

// repeated returns an id that occurs twice, if there is one.
func repeated(ids []int32) (int32, bool) {
	sorted := slices.Sorted(slices.Values(ids))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return sorted[i], true
		}
	}
	return 0, false
}

// list writes ids as Kafka's tools do: 1,2,3.
func list(ids []int32) string {
	if len(ids) == 0 {
		return "none"
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}
