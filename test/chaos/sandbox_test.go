//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// sandboxed is the name under which the test runs itself in its own namespaces.
const sandboxed = "chaos-sandbox"

func TestMain(m *testing.M) {
	if os.Args[0] != sandboxed {
		exitOn(runSandboxed())
		return
	}
	// ip keeps the names of namespaces under /run.
	exitOn(errors.Join(unix.Mount("tmpfs", "/run", "tmpfs", 0, "size=1m"), ip("link set lo up")))
	m.Run()
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func runSandboxed() error {
	binary, err := testkit.Binary(context.Background()) // The sandbox could download nothing.
	if err != nil {
		return err
	}
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{sandboxed}, os.Args[1:]...), SysProcAttr: attr,
		Env:    append(os.Environ(), "TIDEMARK_BINARY="+binary, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin"),
		Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("make namespaces, which takes root or unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}

func ip(format string, args ...any) error {
	return testkit.Quietly(exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...))
}
