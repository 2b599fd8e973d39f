package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
	"github.com/windlass/windlass/spec/multicloud"
)

// clientPrefix starts the short name of an Azure client. No cluster's ID has a capital letter.
const clientPrefix = "azureClients/"

func isClient(name string) bool { return multicloud.IsClient("/" + name) }

func (s *scope) addCloudFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.cloud, "cloud", "", "look in `aws` or azure, not in GKE on Google Cloud; needs --location")
}

// clientStatus shows a client's status as any other.
type clientStatus struct{ *pb.AzureClientStatus }

func (clientStatus) GetDrift() []*pb.Drift { return nil }
func (clientStatus) GetVersion() string    { return "" }
func (clientStatus) GetNodeCount() int32   { return 0 }

func (a *app) listClients(ctx context.Context) ([]*pb.AzureClient, error) {
	return collect(0, func(size int32, token string) ([]*pb.AzureClient, string, error) {
		page, err := a.multicloud.ListAzureClients(ctx, &pb.ListAzureClientsRequest{Parent: a.parent(), PageSize: size, PageToken: token})
		return page.GetAzureClients(), page.GetNextPageToken(), err
	})
}

// readClient returns the client of that name, if there is one.
func (a *app) readClient(ctx context.Context, name string) ([]manifest.Resource, error) {
	client, err := a.multicloud.GetAzureClient(ctx, &pb.GetAzureClientRequest{Name: name})
	if status.Code(err) == codes.NotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []manifest.Resource{client}, nil
}

// expandClient returns the full name of azureClients/ID.
func (a *app) expandClient(ctx context.Context, short string) (string, error) {
	if a.project != "" && a.location != "" {
		return a.parent() + "/" + short, nil
	}
	all, err := a.listClients(ctx)
	if all = slices.DeleteFunc(all, func(c *pb.AzureClient) bool { return shortName(c.Name) != short }); len(all) != 1 {
		return "", cmp.Or(err, fmt.Errorf("%s names %s%s: give --project and --location, or a full name", short, count(len(all), "client"), a.inScope()))
	}
	return all[0].Name, nil
}

func (a *app) getClients(ctx context.Context, names []string) error {
	found, err := mapAll(names, func(name string) (_ *pb.AzureClient, err error) {
		if !isFullName(name) {
			if name, err = a.expandClient(ctx, clientPrefix+strings.TrimPrefix(name, clientPrefix)); err != nil {
				return nil, err
			}
		}
		return a.multicloud.GetAzureClient(ctx, &pb.GetAzureClientRequest{Name: name})
	})
	if len(names) == 0 {
		found, err = a.listClients(ctx)
	}
	if err != nil {
		return err
	}
	return show(a, found, len(names) == 1, "NAME PROJECT LOCATION STATE APPLICATION CLOUD-CLIENT AGE NOTES", func(c *pb.AzureClient) []any {
		return slices.Replace(resourceRow(c), 4, 6, any(c.GetSpec().GetApplicationId()), any(c.GetStatus().GetCloudClient()))
	})
}

func (a *app) sendClient(ctx context.Context, i *item, id string, validateOnly bool) (*operation, error) {
	client := &pb.AzureClient{}
	proto.Merge(client, i.Resource)
	if client.Etag = i.storedEtag(); i.stored == nil {
		return a.multicloud.CreateAzureClient(ctx, &pb.CreateAzureClientRequest{
			Parent: multicloud.Parent(client.Name), AzureClientId: path.Base(client.Name), AzureClient: client, RequestId: id, ValidateOnly: validateOnly,
		})
	}
	return a.multicloud.UpdateAzureClient(ctx, &pb.UpdateAzureClientRequest{
		AzureClient: client, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"*"}}, RequestId: id, ValidateOnly: validateOnly,
	})
}

func (a *app) getMulticloudVersions(ctx context.Context) (err error) {
	cloud := multicloud.Cloud(strings.ToLower(a.cloud))
	var config proto.Message
	switch name := a.parent() + "/" + string(cloud) + "ServerConfig"; cloud {
	case multicloud.AWS:
		config, err = a.multicloud.GetAwsServerConfig(ctx, &pb.GetAwsServerConfigRequest{Name: name})
	case multicloud.Azure:
		config, err = a.multicloud.GetAzureServerConfig(ctx, &pb.GetAzureServerConfigRequest{Name: name})
	default:
		err = fmt.Errorf("--cloud: %q is not gke, aws or azure", a.cloud)
	}
	if err != nil {
		return err
	}
	return show(a, []proto.Message{config}, true, "VERSIONS REGIONS", func(config proto.Message) []any {
		offer := cloud.Offer(config)
		return []any{strings.Join(offer.Enabled, " "), strings.Join(offer.Regions, " ")}
	})
}

// machineOf returns the kind of machine that a pool declares, in any cloud.
func machineOf(p *pb.NodePool) string {
	return cmp.Or(p.GetSpec().GetConfig().GetMachineType(), p.GetAwsSpec().GetConfig().GetInstanceType(), p.GetAzureSpec().GetConfig().GetVmSize())
}

// nodesKnown is false on AWS and Azure, whose API does not say how many nodes there are.
func nodesKnown(r manifest.Resource) bool { return !isClient(r.GetName()) && multicloud.Of(r) == "" }
