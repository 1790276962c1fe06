package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var errNotRunning = errors.New("the node is not running")

func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

func suspend(pid int, stop bool) error {
	switch {
	case pid <= 0:
		return errNotRunning
	case stop:
		return syscall.Kill(pid, syscall.SIGSTOP)
	default:
		return syscall.Kill(pid, syscall.SIGCONT)
	}
}

// Measure returns a running process's usage.
func Measure(pid int) (Usage, error) {
	if pid <= 0 {
		return Usage{}, errNotRunning
	}
	// This is clock_getcpuclockid. It counts nanoseconds, where /proc counts ticks.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return Usage{}, fmt.Errorf("read the processor time of process %d: %w", pid, err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	u := Usage{CPU: time.Duration(cpu.Nano()), OpenFiles: len(files)}
	for field, bytes := range map[string]*int64{"VmRSS:": &u.Resident, "VmHWM:": &u.PeakResident} {
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, bytes); err != nil {
			return Usage{}, fmt.Errorf("read %s of process %d: %w", field, pid, err)
		}
		*bytes <<= 10
	}
	return u, err
}
