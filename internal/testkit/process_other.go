//go:build !linux

package testkit

import (
	"errors"
	"os"
	"os/exec"
)

func dieWithParent(*exec.Cmd) {}

func suspend(*os.Process, bool) error { return errors.New("freezing a process needs Linux") }
