//go:build !linux

package main

import "errors"

func uncache(string) error { return errors.New("emptying the page cache needs Linux") }
