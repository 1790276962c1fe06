package config

// SameBucket reports whether two URLs may be of one store. Machines can reach a
// server by different addresses, so the endpoint does not count.
func SameBucket(a, b string) bool {
	x, errX := ParseBucketURL(a)
	y, errY := ParseBucketURL(b)
	return errX == nil && errY == nil && x.Folder == y.Folder && x.Bucket == y.Bucket && x.Prefix == y.Prefix
}
