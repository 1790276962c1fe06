//go:build !linux

package rig

import (
	"errors"
	"os/exec"
)

var errNeedsLinux = errors.New("freezing and measuring a process need Linux")

func dieWithParent(*exec.Cmd) {}

func suspend(int, bool) error { return errNeedsLinux }

// Measure returns a running process's usage.
func Measure(int) (Usage, error) { return Usage{}, errNeedsLinux }
