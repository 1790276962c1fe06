package config

import (
	"io/fs"
	"strings"
	"testing"
)

func TestBucketURLs(t *testing.T) {
	const text = "s3://logs/a/b/?region=eu-west-1&endpoint=http://127.0.0.1:9000"
	if got, err := ParseBucketURL(text); err != nil || got != (BucketURL{Text: text, Bucket: "logs", Prefix: "a/b", Region: "eu-west-1", Endpoint: "http://127.0.0.1:9000"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, cure := range map[string]string{
		"/mnt/backup": "write s3://", "file://mnt/backup": "whole path", "s3://id:secret@logs": "remove the credentials",
		"s3://host:9000/logs": "?endpoint=", "s3://logs/../a": "write s3://", "s3://logs?regoin=a": "only region", "s3://logs?endpoint=host:9000": "https://HOST",
		"s3://logs/100%": "%25", "file:///mnt/a#b": "%23", "file:///mnt/a#": "%23", "file:///mnt/a?b": "%3F", "file:///mnt/a?": "%3F",
	} {
		if _, err := ParseBucketURL(text); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("%s gave %v, want %q", text, err, cure)
		}
	}
}

func FuzzParseBucketURL(f *testing.F) {
	f.Add("s3://logs/a?region=r&endpoint=http://127.0.0.1:1")
	f.Add("file:///mnt/backup")
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := ParseBucketURL(text); err == nil && ((at.Folder == "") == (at.Bucket == "") || at.Prefix != "" && !fs.ValidPath(at.Prefix)) {
			t.Errorf("%q gave %+v", text, at)
		}
	})
}

func TestARefusedBucketURLShowsNoSecret(t *testing.T) {
	for text, cure := range map[string]string{
		"s3://id:hush@logs": "remove the credentials", "s3://id:hush/hush@logs/a": "remove the credentials",
		"s3://logs?endpoint=http://id:hush@127.0.0.1:1": "remove the credentials", "s3://logs?X-Amz-Signature=hush": "only region",
		"s3://id:" + strings.Repeat("hush", 100) + "@logs": "remove the credentials",
	} {
		_, _, err := FromMap(map[string]string{"log.dirs": "/data", RemoteURLKey: text})
		if err == nil || strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), cure) {
			t.Errorf("%s gave %v, want %q", text, err, cure)
		}
	}
}
