package server

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/edit"
)

func maskOf(ctx context.Context, mask *fieldmaskpb.FieldMask) edit.Mask {
	rest := restCallOf(ctx)
	return edit.Mask{Paths: mask.GetPaths(), FromBody: rest != nil && !rest.query.Has("updateMask") && !rest.query.Has("update_mask")}
}

// clusterMask carries a body's mask on into its pools, where the gateway stops, so that null clears a field there too.
func clusterMask(ctx context.Context, request *pb.UpdateClusterRequest) (edit.Mask, error) {
	mask := maskOf(ctx, request.GetUpdateMask())
	if !mask.FromBody || len(request.GetCluster().GetNodePools()) == 0 {
		return mask, nil
	}
	var body struct {
		Camel map[string]json.RawMessage `json:"nodePools"`
		Snake map[string]json.RawMessage `json:"node_pools"`
	}
	if err := json.Unmarshal(restCallOf(ctx).body, &body); err != nil {
		return mask, decodeError(err, nil)
	}
	mask.Paths = slices.Clone(mask.Paths)
	for _, pools := range []map[string]json.RawMessage{body.Camel, body.Snake} {
		for _, id := range slices.Sorted(maps.Keys(pools)) {
			fields, err := runtime.FieldMaskFromRequestBody(bytes.NewReader(pools[id]), &pb.NodePool{})
			if err != nil {
				return mask, decodeError(err, nil)
			}
			for _, path := range fields.GetPaths() {
				// An empty body gives one empty path.
				if path != "" {
					mask.Paths = append(mask.Paths, "node_pools."+id+"."+path)
				}
			}
		}
	}
	return mask, nil
}
