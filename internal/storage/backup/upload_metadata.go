package backup

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// storedMetadata is the latest Metadata in the bucket, as far as its writer knows.
type storedMetadata struct {
	folder, key string
	content     Metadata
	// image is the last that was found to agree with content, and credentials are those in content.Sealed.
	image       *metadata.Image
	credentials []credential
}

func writesMetadata(image *metadata.Image, broker int32) bool {
	for b := range image.Brokers() {
		if !b.Fenced {
			return b.ID == broker
		}
	}
	return false
}

func (u *Uploader) uploadMetadata(ctx context.Context, image *metadata.Image, now time.Time, verify bool) error {
	if !writesMetadata(image, u.Config().ID) {
		u.metadata = nil
		return nil
	}
	if err := u.loadMetadata(ctx, image, verify); err != nil {
		return err
	}
	stored := u.metadata
	key := fmt.Sprintf("%s%019d-%019d%s", stored.folder, image.Position.ControllerEpoch, image.Position.Sequence, suffix)
	if key < stored.key { // This broker lags behind the previous writer, or was fenced and has yet to hear.
		u.metadata = nil
		return nil
	}
	if image == stored.image {
		return nil
	}
	next, err := u.nextMetadata(image, now)
	if err != nil {
		return err
	}
	if next.content.Header = stored.content.Header; reflect.DeepEqual(next.content, stored.content) {
		stored.image = image
		return nil
	}
	next.key, next.content.Header = key, Header{Format, now}
	if err := write(ctx, u.Store, key, next.content); err != nil {
		// It may be there all the same, so the next attempt must write whatever it has.
		stored.content.Terms = nil
		return err
	}
	u.metadata = next
	return prune(ctx, u.Store, next.folder, key)
}

// loadMetadata sets u.metadata. To verify is to check that no other broker has written since.
func (u *Uploader) loadMetadata(ctx context.Context, image *metadata.Image, verify bool) (err error) {
	if u.metadata != nil && verify {
		keys, err := versions(ctx, u.Store, u.metadata.folder)
		if err != nil {
			return err
		}
		if len(keys) == 0 || keys[len(keys)-1] != u.metadata.key {
			u.metadata = nil
		}
	}
	if u.metadata == nil {
		u.metadata, err = u.findMetadata(ctx, image)
	}
	return err
}

func (u *Uploader) nextMetadata(image *metadata.Image, now time.Time) (next *storedMetadata, err error) {
	stored, cfg := u.metadata, u.Config()
	next = &storedMetadata{folder: stored.folder, content: describe(image, cfg), image: image, credentials: credentialsOf(image)}
	next.content.Topics = append(next.content.Topics, deletedTopics(stored.content.Topics, image, now, cfg.Remote.DeletedRetention)...)
	switch next.content.Credentials = len(next.credentials); {
	case next.credentials == nil || cfg.Remote.EncryptionKey == "":
	case reflect.DeepEqual(next.credentials, stored.credentials):
		next.content.Sealed = stored.content.Sealed
	default:
		next.content.Sealed, err = seal(next.credentials, cfg.Remote.EncryptionKey)
	}
	return next, err
}

// findMetadata looks for this cluster's backup among those with its cluster id. A
// new one is named after the oldest term, so that brokers who race choose alike.
func (u *Uploader) findMetadata(ctx context.Context, image *metadata.Image) (*storedMetadata, error) {
	terms := image.TermIDs()
	ids, err := u.Store.Folders(ctx, image.ClusterID+"/metadata/")
	if err != nil {
		return nil, err
	}
	own := fmt.Sprintf("%x", terms[0][:6])
	if image.HasFirstTerm() { // No other can be this cluster's, so no other's damage matters.
		ids = []string{own}
	}
	for _, id := range ids {
		stored := &storedMetadata{folder: metadataFolder(image.ClusterID, id)}
		if stored.key, err = readLatest(ctx, u.Store, stored.folder, &stored.content); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(stored.content.Terms, func(term ID) bool { return slices.Contains(terms, [16]byte(term)) }) {
			return stored, nil
		}
	}
	return &storedMetadata{folder: metadataFolder(image.ClusterID, own)}, nil
}
