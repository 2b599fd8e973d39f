# The fleet that `windlass dev` starts with: two clusters behind one backend service.
kind: Cluster
name: projects/demo/locations/us-central1-a/clusters/blue
labels: {env: demo}
deletionProtection: false
---
kind: NodePool
name: projects/demo/locations/us-central1-a/clusters/blue/nodePools/web
nodeCount: 3
spec:
  config:
    machineType: e2-standard-2
---
kind: Cluster
name: projects/demo/locations/us-east1-b/clusters/green
labels: {env: demo}
deletionProtection: false
---
kind: NodePool
name: projects/demo/locations/us-east1-b/clusters/green/nodePools/web
nodeCount: 3
spec:
  config:
    machineType: e2-standard-2
