package replica

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// The second was restored from the first, and deleted before it had copied its objects.
func TestATopicMayDependOnItsSourcesSource(t *testing.T) {
	first, second, third := [16]byte{1}, [16]byte{2}, [16]byte{3}
	from := config.Restore{Stage: config.RestoreAdopting, Cluster: "test", TopicID: second}
	image, _ := metadata.Empty().Apply([]metadata.Record{
		&metadata.DeletedTopicRecord{Number: 0, ID: first}, &metadata.DeletedTopicRecord{Number: 1, ID: second},
		&metadata.TopicRecord{Name: "orders", ID: third},
		&metadata.ConfigRecord{Resource: metadata.TopicResource("orders"), Config: map[string]string{config.RestoreKey: from.String()}},
	})
	if _, adopting := topicsOf(&view{image: image}).RestoredFrom(first); !adopting {
		t.Error("the first topic's objects may be deleted")
	}
}
