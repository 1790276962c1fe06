package segment

import "io"

// CheckBatches verifies that the bytes from..to of a file are whole batches with their checksums.
func CheckBatches(file io.ReaderAt, from, to int64) error {
	window := min(to-from, 64<<10)
	for s := NewScanner(file, from, to, make([]byte, window)); ; {
		b, err := s.Next()
		if err != nil || b == nil {
			return err
		}
		if err := s.Check(); err != nil {
			return err
		}
	}
}
