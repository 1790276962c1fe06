// Package prose words the numbers in sentences that users read. It holds no state.
package prose

import "fmt"

// Count returns "1 topic" or "3 topics".
func Count[N int | int64](n N, noun string) string { return fmt.Sprint(n, " ", Plural(n, noun)) }

// Plural returns the noun as it stands beside n of its kind.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}
