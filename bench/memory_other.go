//go:build !linux

package main

import (
	"errors"
	"os"
)

func syncMachine() {}

func uncache(*os.File) error { return errors.New("emptying the page cache needs Linux") }

type ballast struct{}

func newBallast(int) *ballast { return nil }
func (*ballast) keep(int)     {}
func (*ballast) free()        {}
