package bucket

import (
	"errors"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// This only looks at the list: no provider that uses the network is ever called.
func TestTheInstanceIsNotAskedByDefault(t *testing.T) {
	for _, name := range []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"} {
		t.Setenv(name, "")
	}
	for _, p := range keyProviders(false) {
		if _, asks := p.(*credentials.IAM); asks {
			t.Error("the metadata service is among the providers")
		}
	}
}

func TestMissingKeysAreAnError(t *testing.T) {
	source := &keySource{providers: []credentials.Provider{&credentials.Static{}}}
	if _, err := source.Retrieve(); !errors.Is(err, errNoKeys) || !source.IsExpired() {
		t.Errorf("got %v", err)
	}
	source.providers = append(source.providers, &credentials.Static{Value: credentials.Value{AccessKeyID: "id", SecretAccessKey: "secret"}})
	if keys, err := source.Retrieve(); err != nil || keys.AccessKeyID != "id" {
		t.Errorf("got %+v, %v", keys, err)
	}
}
