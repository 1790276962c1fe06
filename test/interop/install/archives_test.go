//go:build dist

package install

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// noCompiler stands in for go build, since six builds take many minutes and these tests
// are about the packing. Its "binary" names the platform that was asked for.
const noCompiler = `#!/bin/sh
[ "$1" = build ] || PATH=${PATH#*:} exec go "$@"
while [ "$1" != -o ]; do shift; done
echo "$GOOS-$GOARCH cgo=$CGO_ENABLED" >"$2"
chmod 700 "$2"
`

// pack runs make dist in a time zone, and returns the archives' directory.
func pack(t *testing.T, zone string) string {
	bin, dir := t.TempDir(), t.TempDir()
	testkit.Check(t, os.WriteFile(filepath.Join(bin, "go"), []byte(noCompiler), 0o755))
	run(t, checkout(t), "env", "TZ="+zone, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "make", "dist", "DIST="+dir)
	return dir
}

func TestEachPlatformGetsAnArchiveOfItsOwnBinary(t *testing.T) {
	dir := pack(t, "UTC0")
	sums := run(t, dir, "shasum", "-c", "SHA256SUMS")
	version := run(t, checkout(t), "git", "describe", "--tags", "--always", "--dirty")
	for _, platform := range strings.Fields("linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64") {
		name, extension, binary, read := "tidemark-"+version+"-"+platform, ".tar.gz", "tidemark", readTar
		if strings.HasPrefix(platform, "windows") {
			extension, binary, read = ".zip", "tidemark.exe", readZip
		}
		if !strings.Contains(sums, name+extension+": OK") {
			t.Fatalf("%s has no checksum among:\n%s", name+extension, sums)
		}
		files := read(t, filepath.Join(dir, name+extension))
		if got := files[name+"/"+binary]; got.content != platform+" cgo=0\n" || got.mode != 0o755 {
			t.Errorf("%s has the binary %q, with mode %v", name, got.content, got.mode)
		}
		for _, page := range []string{"README.md", "THIRD-PARTY-NOTICES", "docs/install.md", "deploy/tidemark.service"} {
			if got := files[name+"/"+page]; got.content == "" || got.mode&0o555 != 0o444 {
				t.Errorf("%s has %d bytes of %s, with mode %v", name, len(got.content), page, got.mode)
			}
		}
		for path := range files {
			if !strings.HasPrefix(path, name+"/") {
				t.Errorf("%s unpacks %s outside its folder", name, path)
			}
		}
	}
}

func TestArchivesAreTheSameWhereverTheyAreMade(t *testing.T) {
	if here, there := run(t, pack(t, "UTC0"), "cat", "SHA256SUMS"), run(t, pack(t, "JST-9"), "cat", "SHA256SUMS"); here != there {
		t.Errorf("the checksums differ:\n%s\n\n%s", here, there)
	}
}

type file struct {
	content string
	mode    fs.FileMode
}

func fileOf(t *testing.T, r io.Reader, info fs.FileInfo) file {
	content, err := io.ReadAll(r)
	testkit.Check(t, err)
	return file{string(content), info.Mode()}
}

func readZip(t *testing.T, path string) map[string]file {
	archive, err := zip.OpenReader(path)
	testkit.Check(t, err)
	defer archive.Close()
	files := map[string]file{}
	for _, f := range archive.File {
		r, err := f.Open()
		testkit.Check(t, err)
		files[f.Name] = fileOf(t, r, f.FileInfo())
	}
	return files
}

func readTar(t *testing.T, path string) map[string]file {
	f, err := os.Open(path)
	testkit.Check(t, err)
	defer f.Close()
	plain, err := gzip.NewReader(f)
	testkit.Check(t, err)
	files := map[string]file{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Check(t, err)
		if header.Typeflag != tar.TypeXGlobalHeader { // It holds the commit.
			files[header.Name] = fileOf(t, archive, header.FileInfo())
		}
	}
}
