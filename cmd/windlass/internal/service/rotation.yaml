# Blue's pool in `windlass dev`, with larger machines and a second zone. Applying it starts a rotation.
kind: NodePool
name: projects/demo/locations/us-central1-a/clusters/blue/nodePools/web
nodeCount: 3
spec:
  locations: [us-central1-a, us-central1-b]
  config:
    machineType: e2-standard-4
