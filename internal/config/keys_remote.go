package config

import (
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// Remote holds the node's settings for the bucket that takes tiered data and the backup.
type Remote struct {
	URL            string // empty if there is no bucket
	RestoreURL     string // of another bucket that topics may be restored from
	UploadInterval time.Duration
	EncryptionKey  string // for the credentials in the backup; without it they are left out

	systemEnable        bool
	TaskInterval        time.Duration
	CopyRate, FetchRate int64 // in bytes per second
	ListOffsetsTimeout  time.Duration
	CacheBytes          int64
	DeletedRetention    time.Duration
}

// Keys of Remote that messages name.
const (
	RemoteURLKey        = "tidemark.remote.storage.url"
	RestoreURLKey       = "tidemark.remote.restore.url"
	UploadIntervalKey   = "tidemark.remote.upload.interval.ms"
	RemoteEncryptionKey = "tidemark.remote.encryption.key"
)

func remoteKeys(r *Remote) []key {
	return append([]key{
		{RemoteURLKey, "", static, choice(&r.URL, bucketURL),
			"The bucket, the same on every broker: `s3://BUCKET/PREFIX?region=REGION&endpoint=URL`, or `file:///PATH` for a mounted folder. Unset, there is none."},
		{RestoreURLKey, "", static, choice(&r.RestoreURL, bucketURL),
			"Another bucket that `tidemark restore` may bring topics from. Brokers only read it."},
		{UploadIntervalKey, "300000", dynamic, millis(&r.UploadInterval, i64, 100),
			"How far the bucket may trail the cluster."},
		{RemoteEncryptionKey, "", static, secret(&r.EncryptionKey),
			"A passphrase that encrypts the users' credentials in the bucket. Unset, they are left out."},
	}, tieringNodeKeys(r)...)
}

// BucketURL locates an object store.
type BucketURL struct {
	Text   string // as it was written
	Folder string // of a file:// URL, which has none of the rest

	Bucket, Prefix   string // the prefix has no slash at either end
	Region, Endpoint string
	InstanceRole     bool // credentials come from the metadata service of an EC2 instance
}

func bucketURL(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	_, err := ParseBucketURL(text)
	return text, err
}

var (
	errBucketURL   = errors.New("write s3://BUCKET/PREFIX?region=REGION, or file:///PATH")
	errSecretInURL = errors.New("remove the credentials from it, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
)

// ParseBucketURL parses the value of RemoteURLKey. Its error is the cure.
func ParseBucketURL(text string) (BucketURL, error) {
	u, err := url.Parse(text)
	switch _, badEscape := errors.AsType[url.EscapeError](err); {
	case badEscape || strings.Contains(text, "#") || err == nil && u.Scheme == "file" && strings.Contains(text, "?"):
		return BucketURL{}, errors.New("in a path, write % as %25, # as %23 and ? as %3F. A folder takes no options")
	case err != nil && urlLogin.MatchString(text) || err == nil && u.User != nil:
		return BucketURL{}, errSecretInURL
	case err != nil || u.Opaque != "":
		return BucketURL{}, errBucketURL
	case u.Scheme == "s3":
		return parseS3URL(text, u)
	case u.Scheme != "file":
		return BucketURL{}, errBucketURL
	case u.Host != "" || strings.Trim(u.Path, "/") == "":
		return BucketURL{}, errors.New("write file:// and then a folder's whole path, as in file:///mnt/backup")
	}
	if drive := u.Path[1:]; filepath.VolumeName(drive) != "" {
		u.Path = drive // file:///C:/backup
	}
	return BucketURL{Text: text, Folder: filepath.Clean(u.Path)}, nil
}

func parseS3URL(text string, u *url.URL) (BucketURL, error) {
	at := BucketURL{Text: text, Bucket: u.Host, Prefix: strings.Trim(u.Path, "/")}
	query, err := url.ParseQuery(u.RawQuery)
	if named, _ := regexp.MatchString(`^[A-Za-z0-9][\w.-]{1,61}[A-Za-z0-9]$`, at.Bucket); !named {
		return BucketURL{}, errors.New("write the bucket's name after s3://, and a server's address as ?endpoint=https://HOST:PORT")
	}
	if err != nil || at.Prefix != "" && (!fs.ValidPath(at.Prefix) || at.Prefix == ".") {
		return BucketURL{}, errBucketURL
	}
	for name := range query {
		switch value := query.Get(name); {
		case name == "region":
			at.Region = value
		case name == "endpoint":
			at.Endpoint = value
		case name == "credentials" && value == "instance":
			at.InstanceRole = true
		default:
			return BucketURL{}, errors.New("after the ?, write only region=REGION, endpoint=URL and credentials=instance, joined by &")
		}
	}
	return at, checkEndpoint(at.Endpoint)
}

func checkEndpoint(text string) error {
	u, err := url.Parse(text)
	switch {
	case text == "":
		return nil
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return errors.New("write the endpoint as https://HOST:PORT or http://HOST:PORT")
	case u.User != nil:
		return errSecretInURL
	}
	return nil
}
