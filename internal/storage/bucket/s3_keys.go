package bucket

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

var errNoKeys = errors.New("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
	"put them in ~/.aws/credentials, or add credentials=instance to the URL to use an EC2 instance's role")

// keyProviders returns the places that may hold credentials, in order. The instance's
// metadata service is asked only if the URL says so: off EC2, anyone may answer there.
func keyProviders(instanceRole bool) []credentials.Provider {
	if instanceRole {
		return []credentials.Provider{&credentials.IAM{}}
	}
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	for _, role := range []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"} {
		if os.Getenv(role) != "" {
			return append(providers, &credentials.IAM{})
		}
	}
	return providers
}

// keySource gives the credentials of the first provider that has any. Unlike
// credentials.Chain it says why none has, and never goes on anonymously.
type keySource struct {
	providers []credentials.Provider
	current   credentials.Provider
}

func (k *keySource) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	missing := errNoKeys
	for _, p := range k.providers {
		keys, err := p.RetrieveWithCredContext(cc)
		if err == nil && keys.AccessKeyID != "" && keys.SecretAccessKey != "" {
			k.current = p
			return keys, nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			missing = fmt.Errorf("%w (%w)", missing, err)
		}
	}
	k.current = nil
	return credentials.Value{}, missing
}

func (k *keySource) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

func (k *keySource) IsExpired() bool { return k.current == nil || k.current.IsExpired() }
