package metadata

import (
	"crypto/sha256"
	"crypto/sha512"
)

// ImportedKeysTag is a tagged field, far above Kafka's own, on an upsertion in
// AlterUserScramCredentials. From Level2 on, it gives StoredKey and then ServerKey
// in place of the salted password.
const ImportedKeysTag = 10083

// ScramKeySize returns the length of a mechanism's keys, or 0 if there is no such mechanism.
func ScramKeySize(mechanism int8) int {
	switch mechanism {
	case ScramSHA256:
		return sha256.Size
	case ScramSHA512:
		return sha512.Size
	}
	return 0
}
