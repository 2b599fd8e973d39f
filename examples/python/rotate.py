"""Creates a cluster, rotates its pool, and waits for each. Try it against `windlass dev`."""

import os

import windlass

client = windlass.Client(os.environ.get("WINDLASS_SERVER", "http://127.0.0.1:8080"), os.environ.get("WINDLASS_TOKEN"))
parent = "projects/demo/locations/us-central1-a"
pool = f"{parent}/clusters/from-python/nodePools/web"

cluster: windlass.models.Cluster = {
    "nodePools": {"web": {"nodeCount": 2, "spec": {"config": {"machineType": "e2-standard-4"}}}},
}
client.wait(client.create_cluster(parent, cluster, cluster_id="from-python"))
print("created", client.get_node_pool(pool)["status"]["gkeNodePool"])

client.wait(client.rotate(pool), timeout=3600)
print("rotated", client.get_node_pool(pool)["status"]["gkeNodePool"])
