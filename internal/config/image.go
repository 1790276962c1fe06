package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The container image stands in for those of Apache, Confluent and Bitnami, so a
// node in it looks where they look.
const (
	imageVariable = "TIDEMARK_IMAGE"
	imageOrigin   = "the image's default"
	imageData     = "/var/lib/tidemark"
	imageSecrets  = "/etc/kafka/secrets"
	imageSettings = "/mnt/shared/config/server.properties"
)

// image is the container that a node runs in.
type image struct {
	root fs.FS
	// volumes says of each mount point whether it outlasts the container.
	volumes map[string]bool
}

// findImage returns nil outside the container image.
func findImage(root fs.FS, environ []string) *image {
	if environmentMap(environ)[imageVariable] != "true" {
		return nil
	}
	m := &image{root, map[string]bool{}}
	mounts, _ := fs.ReadFile(root, "proc/self/mounts") // Without it, no volume is known.
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] != "/" {
			point, _ := strconv.Unquote(`"` + fields[1] + `"`) // A space is written in octal.
			m.volumes[point] = fields[2] != "tmpfs"
		}
	}
	return m
}

// settingsFile returns the file that is mounted as for Apache's image, or "".
func (m *image) settingsFile() string {
	if _, err := fs.Stat(m.root, imageSettings[1:]); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return imageSettings
}

// keeps reports whether a directory outlasts the container.
func (m *image) keeps(dir string) bool {
	for dir = path.Join("/", dir); dir != "/"; dir = path.Dir(dir) {
		if lasts, mounted := m.volumes[dir]; mounted {
			return lasts
		}
	}
	return false
}

func (m *image) holdsData(dir string) bool {
	entries, _ := fs.ReadDir(m.root, path.Join("/", dir)[1:]) // Opening it will report any error.
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" })
}

// kafkaVolumes returns the data directories of Kafka's images that a volume is mounted for.
func (m *image) kafkaVolumes() (dirs []string) {
	for _, points := range [][]string{
		{"/var/lib/kafka/data", "/var/lib/kafka"}, {"/bitnami/kafka/data", "/bitnami/kafka", "/bitnami"},
		{"/tmp/kraft-combined-logs"}, {"/tmp/kafka-logs"}, {"/kafka"},
	} {
		if slices.ContainsFunc(points, func(point string) bool { return m.volumes[point] }) {
			dirs = append(dirs, points[0])
		}
	}
	return dirs
}

// chooseVolume gives log.dirs its default in the image.
func (l *loader) chooseVolume() {
	if l.image == nil || len(l.LogDirs) > 0 {
		return
	}
	dirs := l.logDir
	if len(dirs) == 0 {
		switch dirs = l.image.kafkaVolumes(); len(dirs) {
		case 0:
			dirs = []string{imageData}
		case 1:
		default:
			l.failf("log.dirs", "set KAFKA_LOG_DIRS to the volumes that should hold the data, of %s", strings.Join(dirs, " and "))
			return
		}
		l.assume("log.dirs", dirs[0], imageOrigin)
	}
	if l.image.holdsData(imageData) && !slices.ContainsFunc(dirs, l.image.holdsData) {
		l.check(fmt.Errorf("this node has data in %s, and would start empty in %s: move the data there, or set KAFKA_LOG_DIRS to the one that you want",
			imageData, printable(dirs[0])))
	}
}

// checkVolumes refuses to keep data in the container beside a volume that was meant for it.
func (l *loader) checkVolumes() {
	if l.image == nil || len(l.image.volumes) == 0 {
		return
	}
	dirs := l.dataDirs()
	lost := slices.IndexFunc(dirs, func(dir string) bool { return !l.image.keeps(dir) })
	if lost < 0 {
		return
	}
	for _, volume := range l.image.kafkaVolumes() {
		if !slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(dir+"/", volume+"/") }) {
			l.check(fmt.Errorf("the volume for %s would not be used, and the data in %s would go with the container: set KAFKA_LOG_DIRS=%[1]s, or mount the volume at %[2]s",
				volume, printable(dirs[lost])))
			return
		}
	}
	l.warnf("%s is on no volume, so its data goes with the container", printable(dirs[lost]))
}

// defaultImageListener serves `docker run -p 9092:9092`, as Apache's image does.
func (l *loader) defaultImageListener() {
	if l.image == nil || !l.Standalone() || l.isSet("listeners") || l.isSet(advertisedKey) {
		return
	}
	l.refuseObsoleteAddress()
	l.assume("listeners", "PLAINTEXT://:9092", imageOrigin)
	l.assume(advertisedKey, "PLAINTEXT://localhost:9092", imageOrigin)
	l.notef(slog.LevelInfo, "clients are sent to localhost:9092: set KAFKA_ADVERTISED_LISTENERS for those in other containers, or for another published port")
	l.warnf("port 9092 has no TLS and no login: publish it only to a network that you trust, or start from the files of `tidemark init`")
}

var containerID = regexp.MustCompile(`^[0-9a-f]{12}$`)

func (l *loader) noteContainerID() {
	for _, listener := range l.Listeners {
		if host := hostOf(listener.Advertised); l.image != nil && containerID.MatchString(host) && !slices.Contains(l.ControllerListeners, listener.Name) {
			l.warnf("%s is advertised under the container's id, %s, which clients outside its network cannot resolve: set KAFKA_ADVERTISED_LISTENERS, as in %[1]s://localhost:%[3]s",
				listener.Name, host, portOf(listener.Advertised))
		}
	}
}
