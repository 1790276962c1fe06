//go:build !linux

package testutil

import "errors"

// Measure returns a running process's usage.
func Measure(int) (Usage, error) { return Usage{}, errors.New("measuring a process needs Linux") }
