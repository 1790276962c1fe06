package backup

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	sealIterations = 600_000
	// maxIterations bounds the time that a damaged object can cost.
	maxIterations = 10 * sealIterations
)

// ErrWrongKey says that a passphrase does not open the credentials.
var ErrWrongKey = errors.New("that is not the key that the credentials were encrypted with")

// Sealed holds credentials as JSON, encrypted with AES-256-GCM. The key comes from the
// operator's passphrase by PBKDF2 with SHA-256.
type Sealed struct {
	Salt       []byte `json:"salt"`
	Iterations int    `json:"iterations"`
	// Data is the nonce, the ciphertext and the tag.
	Data []byte `json:"data"`
}

// credential fixes the stored names of metadata.Credential's fields.
type credential struct {
	User       string `json:"user"`
	Mechanism  int8   `json:"mechanism"`
	Iterations int32  `json:"iterations"`
	Salt       []byte `json:"salt"`
	StoredKey  []byte `json:"storedKey"`
	ServerKey  []byte `json:"serverKey"`
}

// cipher trims the passphrase, since the file that it comes from may end in a newline.
func (s *Sealed) cipher(passphrase string) (cipher.AEAD, error) {
	if s.Iterations < 1 || s.Iterations > maxIterations {
		return nil, errors.New("the encrypted credentials are damaged")
	}
	key, err := pbkdf2.Key(sha256.New, strings.TrimSpace(passphrase), s.Salt, s.Iterations, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func seal(credentials []credential, passphrase string) (*Sealed, error) {
	s := &Sealed{Salt: make([]byte, 16), Iterations: sealIterations}
	_, _ = rand.Read(s.Salt) // Never fails.
	aead, err := s.cipher(passphrase)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(credentials)
	s.Data = aead.Seal(nil, nil, plain, nil)
	return s, err
}

// Open decrypts the credentials.
func (s *Sealed) Open(passphrase string) ([]metadata.Credential, error) {
	aead, err := s.cipher(passphrase)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, s.Data, nil)
	if err != nil {
		return nil, ErrWrongKey
	}
	var stored []credential
	err = json.Unmarshal(plain, &stored)
	credentials := make([]metadata.Credential, len(stored))
	for i, c := range stored {
		credentials[i] = metadata.Credential(c)
	}
	return credentials, err
}
