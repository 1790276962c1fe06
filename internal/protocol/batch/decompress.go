package batch

import "bytes"

// Decompress returns the content of bytes that are compressed as a batch's records are.
// It fails with MESSAGE_TOO_LARGE if that is over limit.
func Decompress(codec Codec, src []byte, limit int) ([]byte, error) {
	s := getScratch()
	defer s.release()
	plain, err := s.decompress(codec, src, limit)
	return bytes.Clone(plain), err
}
