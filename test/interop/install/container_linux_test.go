//go:build dist

package install

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// container is a process with a root, a host name and a network namespace of its own.
type container struct {
	// names resolve to its address. The first is its host name.
	names     []string
	image     image
	user      string // uid:gid, if not the image's
	env, args []string
	mounts    map[string]mount // by the path inside
	readOnly  bool
	// wrapper is a command that runs the process, which is then not process 1.
	wrapper []string

	site    *site
	number  atomic.Int32 // of its address, root and namespace, which are new at each start
	log     testkit.Transcript
	process *os.Process
	ended   chan struct{}
	exit    error // set before ended is closed
}

type mount struct {
	source   string
	readOnly bool
}

func (s *site) add(c *container) *container {
	c.site, s.containers = s, append(s.containers, c)
	c.start()
	return c
}

func (c *container) address() string   { return fmt.Sprint("10.0.0.", 100+c.number.Load()) }
func (c *container) namespace() string { return fmt.Sprint("n", c.number.Load()) }
func (c *container) root() string      { return c.site.path("root-" + c.namespace()) }

// start makes the container anew: only its mounts are those of the last one.
func (c *container) start() {
	s := c.site
	s.addresses++
	c.number.Store(int32(s.addresses))
	s.ip(strings.Split(strings.ReplaceAll("netns add NS; link add NS type veth peer name eth0 netns NS; link set NS master bridge0 up;"+
		"-n NS link set lo up; -n NS link set eth0 up; -n NS address add "+c.address()+"/24 dev eth0", "NS", c.namespace()), ";")...)
	s.writeHosts()
	c.mountRoot()

	args := c.args
	if args == nil {
		args = c.image.Cmd
	}
	cmd := c.command(slices.Concat(c.image.Entrypoint, args)...)
	cmd.Stdout, cmd.Stderr = &c.log, &c.log
	testkit.Check(s.t, cmd.Start())
	c.process, c.ended = cmd.Process, make(chan struct{})
	go func() {
		c.exit = cmd.Wait()
		close(c.ended)
	}()
}

func (c *container) mountRoot() {
	s, root := c.site, c.root()
	run(s.t, s.Dir, "cp", "-a", "--link", c.image.Root, root)
	mounts := map[string]mount{"/proc": {source: "/proc"}, "/dev/null": {source: "/dev/null"}, "/etc/hosts": {s.path("hosts"), true}}
	for _, target := range c.image.Volumes {
		mounts[target] = mount{source: s.volume(c.namespace(), target)}
	}
	maps.Copy(mounts, c.mounts)
	for target, m := range mounts {
		info, err := os.Stat(m.source)
		testkit.Check(s.t, err)
		if info.IsDir() {
			testkit.Check(s.t, os.MkdirAll(root+target, 0o755))
		} else {
			run(s.t, s.Dir, "install", "-D", "/dev/null", root+target)
		}
	}
	s.bind(root, root, c.readOnly)
	for target, m := range mounts {
		s.bind(m.source, root+target, m.readOnly)
	}
}

// command runs a program in the container, as its user, with no way to gain privileges.
func (c *container) command(argv ...string) *exec.Cmd {
	user, group, _ := strings.Cut(cmp.Or(c.user, c.image.User), ":")
	cmd := testkit.Command(c.site.t.Context(), slices.Concat(
		[]string{"nsenter", "--net=/run/netns/" + c.namespace(), "sh", "-c", `hostname "$0" && exec "$@"`, c.names[0]}, c.wrapper,
		[]string{"setpriv", "--no-new-privs", "unshare", "--root", c.root(), "--setuid", user, "--setgid", cmp.Or(group, "0")}, argv)...)
	cmd.Env = slices.Concat([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, c.image.Env, c.env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUTS}
	if c.wrapper == nil {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWPID
	}
	return cmd
}

func (c *container) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// wait returns how the process ended, and takes its address off the network.
func (c *container) wait() error {
	select {
	case <-c.ended:
	case <-testkit.Context(c.site.t).Done():
		c.site.t.Fatalf("%s did not stop", c.names[0])
	}
	c.site.ip("link delete " + c.namespace())
	return c.exit
}

func (c *container) kill() {
	testkit.Check(c.site.t, c.process.Kill())
	_ = c.wait() // It tells of the signal.
}

func (c *container) stop() {
	testkit.Check(c.site.t, c.process.Signal(syscall.SIGTERM))
	testkit.Check(c.site.t, c.wait())
}

// await waits until the container has logged text.
func (c *container) await(text string) {
	c.site.t.Helper()
	testkit.Eventually(c.site.t, func() error {
		ended, err := c.hasEnded(), fmt.Errorf("%s has not logged %q", c.names[0], text)
		switch {
		case strings.Contains(c.log.String(), text):
			return nil
		case ended:
			return testkit.Fatal(err)
		}
		return err
	})
}

// wantNoRemarks fails if a setting or a volume drew a notice.
func (c *container) wantNoRemarks() {
	for _, remark := range []string{"environment variable", ".properties:", "volume"} {
		if strings.Contains(c.log.String(), remark) {
			c.site.t.Errorf("%s has a remark with %q", c.names[0], remark)
		}
	}
}

// install copies a file of the site for a container, with an owner as uid:gid.
func (s *site) install(source, target, owner, mode string) string {
	user, group, _ := strings.Cut(owner, ":")
	run(s.t, s.Dir, "install", "-D", "-o", user, "-g", group, "-m", mode, source, target)
	return filepath.Join(s.Dir, target)
}
