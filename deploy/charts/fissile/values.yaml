images:
  # The same as the IMAGE_PREFIX that `make images` was given.
  prefix: localhost/fissile
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, which must exist in each namespace where pods run.
  pullSecrets: []
  # By language, for environments that name no image or Fission's own. A name without a slash is
  # under the prefix.
  runtimes:
    python: python-env
    python-fastapi: python-fastapi-env
    node: node-env
    go: go-env
    binary: binary-env
    wasm: wasm-env
  builders:
    python: python-builder
    python-fastapi: python-builder
    node: node-builder
    go: go-builder
    binary: binary-builder
    wasm: wasm-builder

# ClusterIP, NodePort or LoadBalancer, for the API and for the router.
serviceType: ClusterIP
routerServiceType: ClusterIP
apiNodePort: 31313
routerNodePort: 31314

# Where the pods of the namespace `default` run. The chart makes these if they do not exist.
functionNamespace: fission-function
builderNamespace: fission-builder
# Namespaces to serve besides `default`. Each must exist, and its pods run in itself.
namespaces: []

# A Secret with the keys token, platformPassword, publisherPassword and clusterPassword, in letters
# and digits; with a login also routerPassword, and with influxdb.enabled influxdbPassword.
# Without one the chart makes them once. Tools that run `helm template` need one.
existingSecret: ""

# For the components' and NATS's pods. Where the cluster assigns users, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault

# For every pod of the chart. Each component, nats, logger, influxdb, prometheus, backup and restore
# takes these too. Its own labels, annotations, volumes and probes add to these, and the rest replace
# them. The logger runs on every node, so it inherits nothing that chooses nodes.
podLabels: {}
podAnnotations: {}
extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
# By default a component's pods prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""
# Under startup, readiness and liveness: a probe's timings, or `enabled: false`.
probes: {}

# Each part takes its certificate from the Secret secretName (tls.crt and tls.key), or else has
# cert-manager issue one. Renewed certificates are picked up.
tls:
  # As in a Certificate, such as {name: my-ca, kind: ClusterIssuer}. Each part may have its own.
  issuerRef: {}
  api:
    enabled: false
    secretName: ""
    # By default the Service's names, and localhost.
    dnsNames: []
  router:
    enabled: false
    secretName: ""
    dnsNames: []
  # Its Secret also needs ca.crt. With nats.externalSecret, it needs nothing else.
  bus:
    enabled: false
    secretName: ""
    # Besides the names in the cluster.
    dnsNames: []

# Variables for every component, as in a container's `env`.
env: []

networkPolicy:
  enabled: true

# Archives go to the bus unless a bucket is named.
s3:
  bucket: ""
  endpoint: ""
  region: ""
  # A Secret with the keys accessKeyId and secretAccessKey. Without one, AWS's usual sources.
  secret: ""

nats:
  # A Secret with the key url, and perhaps publishersUrl. With it, the chart runs no NATS.
  externalSecret: ""
  # 1, or 3 for a cluster. It cannot change after the install.
  replicas: 1
  image: nats:2.15.3
  storage: 10Gi
  storageClass: ""
  # Sync every write to disk.
  fsync: false
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # Measures the volume, reloads certificates, and serves backups.
  sidecar:
    # true, false or auto. auto leaves alone a NATS that runs without one, until TLS or backups need it.
    enabled: auto
    # By default Fissile's, as it was when this pod last changed, so an upgrade leaves NATS running.
    image: ""
    resources:
      requests: {cpu: 10m, memory: 64Mi}

# A CronJob that backs up the bus.
backup:
  enabled: false
  # A PersistentVolumeClaim of your own. It needs room for the backups, and for every server's store.
  existingClaim: ""
  schedule: "0 3 * * *"
  keep: 7
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# For an install on new volumes: runs only the sidecars, to take a backup.
restore:
  enabled: false
  # A file in backup.existingClaim, or `latest`, for a Job to restore. Without it, run
  # `fissile restore` yourself.
  file: ""

# Each component takes replicas, resources, env and serviceAccountAnnotations.
controller:
  replicas: 1
  # For its Service.
  svcAnnotations: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
router:
  replicas: 2
  svcAnnotations: {}
  # Where the CLI reaches the router. By default a node's port, or else the Service's name.
  publicUrl: ""
  # Also serve /fission-function/... on the public port.
  publicFunctionUrls: false
  # Seconds for which a stopping router serves on, and then seconds that its calls get to finish.
  notice: 5
  grace: 60
  resources:
    requests: {cpu: 200m, memory: 128Mi}
executor:
  replicas: 1
  maxInstances: 2000
  fetcherResources:
    requests: {cpu: 10m, memory: 32Mi}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
builder:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 128Mi}
topic:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
bridge:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 128Mi}
timer:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
workflows:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
janitor:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
kubewatcher:
  replicas: 1
  # Whoever can create a watch trigger can read what these grant, in its own namespace.
  rules:
    - apiGroups: [""]
      resources: [pods, services, replicationcontrollers, events]
    - apiGroups: [batch]
      resources: [jobs, cronjobs]
    - apiGroups: [apps]
      resources: [deployments, statefulsets, daemonsets, replicasets]
  # Grant them in the whole cluster, and allow --all-namespaces and cluster-wide kinds.
  allNamespaces: false
  secrets: false
  resources:
    requests: {cpu: 10m, memory: 128Mi}

# Follows function containers' log files, on every node. It takes resources and env too.
logger:
  # It runs as root and mounts podLogsDir, which a namespace that enforces the baseline or
  # restricted Pod Security Standard refuses. Without it, `fissile fn logs` finds nothing.
  enabled: true
  # Runs it privileged, which it needs where SELinux guards the node's logs, as on OpenShift.
  enableSecurityContext: false
  podLogsDir: /var/log/pods
  # Bytes a second that one pod may print.
  rate: 262144
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  resources:
    requests: {cpu: 10m, memory: 128Mi}

# A longer-lived copy of functions' logs. Either enable it, or give the url of an existing one.
influxdb:
  enabled: false
  url: ""
  # For an existing one: a Secret with the keys username and password.
  secret: ""
  database: fissile
  # For a database that does not exist yet. 0 keeps lines for ever.
  retentionDays: 30
  image: influxdb:1.8
  storage: 10Gi
  storageClass: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}

# Either enable it, or give the serviceEndpoint of an existing one for canaries to read.
prometheus:
  enabled: false
  serviceEndpoint: ""
  # Namespaces from which an existing Prometheus may scrape the Service `metrics`.
  scrapeFrom: [monitoring]
  scrapeSeconds: 15
  retentionDays: 15
  # The text of a rule file, as from --set-file prometheus.rules=deploy/monitoring/alerts.yaml.
  rules: ""
  image: prom/prometheus:v3.5.0
  storage: 10Gi
  storageClass: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  # By default the release's. One that is named may also scrape, as if in prometheus.scrapeFrom.
  namespace: ""
  additionalServiceMonitorLabels: {}

# A login on the router's public port. The password is routerPassword in the credentials.
authentication:
  enabled: false
  authUsername: admin
  authUriPath: /auth/login
  # Seconds that a token lasts.
  jwtExpiryTime: 120
  jwtIssuer: fission
  # By default derived from the installation's key and the account.
  jwtSigningKey: ""

# Lets Fission's own CLI find the router, and upload archives above 256 KiB. Whoever may forward a
# port to the controller's pod can then upload one without the API's token.
fissionCli:
  enabled: false
