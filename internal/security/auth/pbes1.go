package auth

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

// The schemes with which PKCS#8 keys are encrypted. The library reads only PBES2.
const (
	pbes2            = "1.2.840.113549.1.5.13"
	pbeMD5AndDES     = "1.2.840.113549.1.5.3"    // the default of OpenSSL 1.0
	pbeSHA1AndTriDES = "1.2.840.113549.1.12.1.3" // openssl pkcs8 -v1 PBE-SHA1-3DES
)

// maxIterations is Java's limit.
const maxIterations = 5_000_000

const reencrypt = "encrypt it anew with `openssl pkcs8 -topk8 -v2 aes256`"

var errKeyPassword = errors.New("password incorrect")

// decryptKey reads an EncryptedPrivateKeyInfo (RFC 5958).
func decryptKey(der []byte, password string) (crypto.PrivateKey, error) {
	var info struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return nil, err
	}
	scheme := info.Scheme.Algorithm.String()
	if scheme == pbes2 {
		return pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	} else if scheme != pbeMD5AndDES && scheme != pbeSHA1AndTriDES {
		return nil, fmt.Errorf("the encryption scheme %s is not supported: %s", scheme, reencrypt)
	}
	var p pbeParameters
	if _, err := asn1.Unmarshal(info.Scheme.Parameters.FullBytes, &p); err != nil {
		return nil, err
	}
	if p.Iterations > maxIterations || len(info.Data)%des.BlockSize != 0 {
		return nil, errors.New("its length or its iteration count is wrong")
	}
	block, iv, err := p.cipher(scheme, password)
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(info.Data))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, info.Data)
	var key asn1.RawValue
	padding, err := asn1.Unmarshal(plain, &key)
	if n := len(padding); err != nil || n == 0 || !bytes.Equal(padding, bytes.Repeat([]byte{byte(n)}, n)) {
		return nil, errKeyPassword
	}
	return x509.ParsePKCS8PrivateKey(key.FullBytes)
}

type pbeParameters struct {
	Salt       []byte
	Iterations int
}

func (p pbeParameters) cipher(scheme, password string) (block cipher.Block, iv []byte, err error) {
	if scheme == pbeSHA1AndTriDES {
		block, err = des.NewTripleDESCipher(p.derive(forKey, password, 3*des.BlockSize))
		return block, p.derive(forIV, password, des.BlockSize), err
	}
	sum := md5.Sum(append([]byte(password), p.Salt...)) // PBKDF1, of RFC 8018.
	for range p.Iterations - 1 {
		sum = md5.Sum(sum[:])
	}
	block, err = des.NewCipher(sum[:des.BlockSize])
	return block, sum[des.BlockSize:], err
}

// What derive makes bytes for.
const forKey, forIV, forMAC = 1, 2, 3

// derive is the key derivation of RFC 7292, appendix B.2, with SHA-1.
func (p pbeParameters) derive(purpose byte, password string, size int) (out []byte) {
	const v = sha1.BlockSize
	fill := func(b []byte) []byte { return bytes.Repeat(b, v)[:(len(b)+v-1)/v*v] }
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(fill([]byte{purpose}), fill(p.Salt), fill(wide))
	for len(out) < size {
		sum := sha1.Sum(input)
		for range p.Iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		out = append(out, sum[:]...)
		// Each block after the first is a number, which grows by the repeated sum plus one.
		for block := range slices.Chunk(input[v:], v) {
			carry := 1
			for i := v - 1; i >= 0; i-- {
				carry += int(block[i]) + int(sum[i%len(sum)])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return out[:size]
}
