package testutil

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Measure returns a running process's usage.
func Measure(pid int) (Usage, error) {
	if pid <= 0 {
		return Usage{}, errors.New("the process is not running")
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
