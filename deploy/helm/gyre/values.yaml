# Built from deploy/Dockerfile, and pushed to where your cluster pulls from.
image: ""
imagePullPolicy: IfNotPresent

# A Secret whose key `token` is the admin token. If empty, the chart makes one.
adminTokenSecret: ""

# Where the controller and the agents find the server. If empty, the chart's Service.
serverUrl: ""

# Fields for the spec of every pod, such as imagePullSecrets or tolerations.
podSpec: {}

server:
  # False for a server that runs elsewhere: then set serverUrl and adminTokenSecret.
  enabled: true
  # More than one takes both `database` and `storage`.
  replicas: 1
  # postgres://... and s3://..., with no passwords. What is left empty is kept on the volume.
  database: ""
  storage: ""
  # A Secret of variables, such as PGPASSWORD and AWS_SECRET_ACCESS_KEY.
  envSecret: ""
  args: []
  resources: {}
  serviceType: ClusterIP
  # The claim that the chart makes, unless `volume` names another source.
  size: 50Gi
  storageClass: ""
  volume: {}

controller:
  replicas: 1
  resources: {}

# Each entry backs a queue with pods. Its key is part of their names.
queues: {}
#  linux:
#    maxPods: 20
#    queue: ubuntu.2404.amd64  # the key, by default
#    slots: 1
#    idleSeconds: 60
#    image: ""                 # Gyre's, by default. It needs `gyre` on its PATH
#    container: {resources: {requests: {cpu: 1}}}
#    podSpec: {nodeSelector: {pool: tests}}
#    labels: {}
#    annotations: {}
