# A regional, private cluster with two pools. Under `spec`, every field is GKE's own.
kind: Cluster
name: projects/my-project/locations/europe-west1/clusters/prod
labels:
  env: prod
  tier: 1
spec:
  releaseChannel:
    channel: REGULAR
  ipAllocationPolicy:
    useIpAliases: true
  networkConfig:
    defaultEnablePrivateNodes: true
  workloadIdentityConfig:
    workloadPool: my-project.svc.id.goog
  resourceLabels:
    team: platform

# Keys that start with x- are ignored, and so can hold anchors.
x-node: &node
  diskSizeGb: 100
  shieldedInstanceConfig:
    enableSecureBoot: true

nodePools:
  web:
    nodeCount: 2 # in each zone, to start with
    maxSurge: 50%
    soak: 10m
    spec:
      autoscaling:
        enabled: true
        minNodeCount: 1
        maxNodeCount: 10
      config:
        <<: *node
        machineType: e2-standard-4
  batch:
    nodeCount: 1
    spec:
      config:
        <<: *node
        machineType: n2-standard-8
        spot: true
        taints:
          - {key: dedicated, value: batch, effect: NO_SCHEDULE}
