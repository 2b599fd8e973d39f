package store

import (
	"context"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/edit"
)

// AzureClients lists clients in order of name. They are rows of the clusters table.
func (s *Store) AzureClients(ctx context.Context, scope Scope, page Page) ([]*pb.AzureClient, string, error) {
	var q query
	q.segment("name", collectionSegment, "azureClients")
	rows, err := s.walk(ctx, q, selectResources(pb.View_FULL, "clusters"), "name", scope, page)
	if err != nil {
		return nil, "", err
	}
	return paged(rows, page, func(r row) (*pb.AzureClient, error) {
		stored, err := r.cluster()
		return edit.AzureClient(stored), err
	}, func(r row) string { return r.name })
}
