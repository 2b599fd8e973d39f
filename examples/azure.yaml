# GKE on Azure, which Google shuts down on 2027-03-17. See docs/multicloud.md.
# Azure must know a client's certificate before a cluster can use it, so apply the client first.
kind: AzureClient
name: projects/my-project/locations/us-east4/azureClients/main
spec:
  tenantId: 00000000-0000-0000-0000-00000000000a
  applicationId: 00000000-0000-0000-0000-00000000000b
---
kind: Cluster
# The location is the Google region that manages the cluster. Its machines run in azureRegion.
name: projects/my-project/locations/us-east4/clusters/azure-prod
azureSpec:
  azureRegion: eastus
  azureClient: main
  resourceGroupId: /subscriptions/SUBSCRIPTION/resourceGroups/gke
  fleet: {project: my-project}
  authorization:
    adminUsers: [{username: ops@example.com}]
  networking:
    virtualNetworkId: /subscriptions/SUBSCRIPTION/resourceGroups/network/providers/Microsoft.Network/virtualNetworks/main
    podAddressCidrBlocks: [10.2.0.0/16]
    serviceAddressCidrBlocks: [10.1.0.0/16]
  controlPlane:
    version: "1.34"
    subnetId: &subnet /subscriptions/SUBSCRIPTION/resourceGroups/network/providers/Microsoft.Network/virtualNetworks/main/subnets/default
    sshConfig: &ssh {authorizedKey: ssh-rsa YOUR-PUBLIC-KEY ops@example.com}
nodePools:
  web:
    azureSpec:
      version: "1.34"
      subnetId: *subnet
      autoscaling: {minNodeCount: 2, maxNodeCount: 5}
      maxPodsConstraint: {maxPodsPerNode: 110}
      config:
        vmSize: Standard_DS2_v2
        sshConfig: *ssh
