//go:build dist

package install

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// testUnit runs the unit's command on three machines, each with only the files that
// the manual installs. strace records any call that the unit's filters would refuse.
func testUnit(s *site) {
	const files, owner = "cluster", "900:900" // useradd chooses the number.
	unit := map[string]string{}
	for line := range strings.Lines(read(s.t, checkout(s.t, "deploy", "tidemark.service"))) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		unit[key] = value
	}
	command := strings.Fields(unit["ExecStart"])
	s.followManual("systemd")
	s.install(s.binary(), "machine"+command[0], "0:0", "755")
	for id := 1; id <= 3; id++ {
		state, settings := s.path(fmt.Sprint("state-", id)), fmt.Sprintf("server-%d.properties", id)
		run(s.t, s.Dir, "install", "-d", "-o", "900", "-g", "900", "-m", unit["StateDirectoryMode"], state)
		s.add(&container{
			names: []string{fmt.Sprintf("k%d.example.com", id)}, image: image{Root: s.path("machine"), User: owner, Cmd: command},
			readOnly: unit["ProtectSystem"] == "strict", wrapper: s.limits(unit, id),
			mounts: map[string]mount{
				"/var/lib/" + unit["StateDirectory"]: {source: state},
				"/etc/tidemark/server.properties":    {s.install(s.path(files, settings), settings, owner, "600"), true},
			},
		})
	}
	s.client = []string{"--command-config", s.path(files, "admin.properties")}
	s.replaceEachNode()
	s.wantLogin("k1.example.com:9092")

	for id, c := range s.containers {
		run(s.t, s.Dir, "env", fmt.Sprint("MAINPID=", c.process.Pid), "sh", "-c", unit["ExecReload"])
		c.await("The settings were read again")
		c.wantNoRemarks()
		c.stop()
		s.checkCalls(unit, id+1)
	}
	// For systemd, SIGHUP, SIGINT, SIGTERM and SIGPIPE are no failures, whoever sends them.
	if unit["Restart"] != "always" {
		s.t.Errorf("Restart=%s can leave a node down", unit["Restart"])
	}
}

// limits returns a command that applies the unit's limits, and logs sockets and forbidden calls.
func (s *site) limits(unit map[string]string, id int) []string {
	files, err := strconv.ParseUint(unit["LimitNOFILE"], 10, 64)
	testkit.Check(s.t, err)
	var ours syscall.Rlimit
	testkit.Check(s.t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &ours))
	untraced := slices.DeleteFunc(s.systemCalls(unit["SystemCallFilter"]), func(call string) bool { return call == "socket" || call == "execve" })
	return []string{
		"prlimit", fmt.Sprint("--nofile=", min(files, ours.Max)), "setpriv", "--bounding-set=-all,+setuid,+setgid,+sys_chroot,+sys_ptrace",
		"strace", "--daemonize", "--follow-forks", "--quiet=all", "--signal=none", "--trace=!?" + strings.Join(untraced, ",?"),
		"--output", s.path(fmt.Sprint("calls-", id)),
	}
}

// systemCalls expands one of systemd's groups of calls.
func (s *site) systemCalls(group string) (calls []string) {
	for _, name := range regexp.MustCompile(`(?m)^\s+([@\w-]+)$`).FindAllStringSubmatch(run(s.t, s.Dir, "systemd-analyze", "syscall-filter", group), -1) {
		if name[1][0] == '@' {
			calls = append(calls, s.systemCalls(name[1])...)
		} else {
			calls = append(calls, name[1])
		}
	}
	return calls
}

func (s *site) checkCalls(unit map[string]string, id int) {
	program, _, _ := strings.Cut(unit["ExecStart"], " ")
	_, log, _ := strings.Cut(read(s.t, s.path(fmt.Sprint("calls-", id))), `execve("`+program)
	wantText(s.t, log, "socket(AF_INET")
	for _, call := range regexp.MustCompile(`(?m)^\d+ +(\w+)\((\w*).*`).FindAllStringSubmatch(log, -1) {
		if call[1] != "socket" || !slices.Contains(strings.Fields(unit["RestrictAddressFamilies"]), call[2]) {
			s.t.Errorf("the unit forbids: %s", call[0])
		}
	}
}
