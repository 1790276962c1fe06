package testkit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

const seaweedKeyID, seaweedSecret, seaweedBucket, seaweedRegion = "test", "test-secret", "tidemark", "us-east-1"

// SeaweedFS is a real S3 server on loopback, with one bucket.
type SeaweedFS struct {
	Addr string

	dir    string
	ports  []testutil.Port
	cmd    *exec.Cmd
	output Transcript
	ended  chan struct{}
}

// StartSeaweedFS returns once the server takes objects. It keeps them under parent, by default os.TempDir.
func StartSeaweedFS(ctx context.Context, parent string) (_ *SeaweedFS, err error) {
	s := new(SeaweedFS)
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("SeaweedFS: %w\n%s", err, &s.output), s.Close())
		}
	}()
	program, err := s.install(ctx)
	if err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp(parent, "seaweedfs-"); err != nil {
		return nil, err
	}
	// Left alone, it would listen on the host's own address, and report to its makers.
	argv := []string{
		program, "server", "-dir=" + s.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0", "-filer", "-s3", "-s3.port.iceberg=0",
	}
	for _, flag := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc s3.port") {
		port, err := testutil.ReservePort()
		if err != nil {
			return nil, err
		}
		_, number, _ := net.SplitHostPort(port.Addr)
		s.ports, s.Addr, argv = append(s.ports, port), port.Addr, append(argv, "-"+flag+"="+number)
	}
	s.cmd = Command(context.Background(), argv...)
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = s.dir, append(s.Environ(), "HOME="+s.dir, "TMPDIR="+s.dir), &s.output, &s.output
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	s.ended = make(chan struct{})
	go func() {
		_ = s.cmd.Wait() // Its output says why.
		close(s.ended)
	}()
	return s, s.makeBucket(ctx)
}

func (s *SeaweedFS) install(ctx context.Context) (program string, err error) {
	script, err := Path(".ci", "seaweedfs")
	if err != nil {
		return "", err
	}
	_, err = inCache(ctx, "seaweedfs", nil, func(string) error { // Only for the lock.
		cmd := Command(ctx, script)
		cmd.Stderr = &s.output
		printed, err := cmd.Output()
		program = strings.TrimSpace(string(printed))
		return err
	})
	return program, err
}

func (s *SeaweedFS) makeBucket(ctx context.Context) error {
	transport, err := minio.DefaultTransport(false)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	client, err := minio.New(s.Addr, &minio.Options{Creds: seaweedKeys(), Region: seaweedRegion, Transport: transport, MaxRetries: 1})
	if err != nil {
		return err
	}
	return Await(ctx, func() error {
		select {
		case <-s.ended:
			return Fatal(errors.New("it has ended"))
		default:
		}
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		made := client.MakeBucket(ctx, seaweedBucket, minio.MakeBucketOptions{})
		if _, err := client.PutObject(ctx, seaweedBucket, "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{}); err != nil {
			return errors.Join(made, err)
		}
		return nil
	})
}

func seaweedKeys() *credentials.Credentials {
	return credentials.NewStaticV4(seaweedKeyID, seaweedSecret, "")
}

// URL returns that of a prefix in the bucket.
func (s *SeaweedFS) URL(prefix string) string {
	return fmt.Sprintf("s3://%s/%s?region=%s&endpoint=http://%s", seaweedBucket, prefix, seaweedRegion, s.Addr)
}

// Open returns the store at one of its URLs.
func (*SeaweedFS) Open(url string) (*bucket.S3, error) {
	at, err := config.ParseBucketURL(url)
	if err != nil {
		return nil, err
	}
	return bucket.NewS3(at, seaweedKeys())
}

// Environ returns the variables that give a process the server's credentials, so that it looks for no others.
func (*SeaweedFS) Environ() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + seaweedKeyID, "AWS_SECRET_ACCESS_KEY=" + seaweedSecret, "AWS_SESSION_TOKEN=", "AWS_EC2_METADATA_DISABLED=true"}
}

// Attach gives a node that runs as a process one of the server's URLs, from its next start on.
func (s *SeaweedFS) Attach(n *Node, url string) {
	n.Properties[config.RemoteURLKey], n.Prefix = url, append([]string{"env"}, s.Environ()...)
}

// Usage measures the server's process.
func (s *SeaweedFS) Usage() (testutil.Usage, error) { return testutil.Measure(s.cmd.Process.Pid) }

// Close kills the server and deletes its files.
func (s *SeaweedFS) Close() error {
	if s.ended != nil {
		_ = s.cmd.Process.Kill() // It fails only if the process has ended.
		<-s.ended
	}
	for _, port := range s.ports {
		port.Release()
	}
	return os.RemoveAll(s.dir)
}
