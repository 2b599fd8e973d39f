apiVersion: v2
name: windlass
description: Keeps GKE clusters and node pools as declared, and replaces them without dropping a request.
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.30.0-0"
