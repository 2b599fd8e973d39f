# GKE on AWS, which Google shuts down on 2027-03-17. See docs/multicloud.md.
kind: Cluster
# The location is the Google region that manages the cluster. Its machines run in awsRegion.
name: projects/my-project/locations/us-east4/clusters/aws-prod
awsSpec:
  awsRegion: us-east-1
  fleet: {project: my-project}
  authorization:
    adminUsers: [{username: ops@example.com}]
  networking:
    vpcId: vpc-0123abcd
    podAddressCidrBlocks: [10.2.0.0/16]
    serviceAddressCidrBlocks: [10.1.0.0/16]
  controlPlane:
    version: "1.34"
    subnetIds: [subnet-0123abcd, subnet-4567abcd, subnet-89abcdef]
    iamInstanceProfile: gke-control-plane
    awsServicesAuthentication: {roleArn: "arn:aws:iam::111122223333:role/gke-api"}
    configEncryption: {kmsKeyArn: "arn:aws:kms:us-east-1:111122223333:key/config"}
    databaseEncryption: {kmsKeyArn: "arn:aws:kms:us-east-1:111122223333:key/database"}
nodePools:
  web:
    awsSpec:
      version: "1.34"
      subnetId: subnet-0123abcd
      autoscaling: {minNodeCount: 2, maxNodeCount: 5}
      maxPodsConstraint: {maxPodsPerNode: 110}
      updateSettings:
        surgeSettings: {maxSurge: 1, maxUnavailable: 0}
      config:
        instanceType: m5.large
        iamInstanceProfile: gke-nodes
        configEncryption: {kmsKeyArn: "arn:aws:kms:us-east-1:111122223333:key/config"}
