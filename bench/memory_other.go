//go:build !linux

package main

import "errors"

func uncache(string) error { return errors.New("emptying the page cache needs Linux") }

type ballast struct{}

func newBallast(int) *ballast { return nil }
func (*ballast) keep(int)     {}
func (*ballast) free()        {}
