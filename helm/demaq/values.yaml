# `planner plan APP.dq --out DIR` writes this part to DIR/values.yaml.
plan:
  application: ""
  digest: ""
  groups: []
  # The variables that the plan holds no value for, since they feed a secret. Give them in variablesSecret.
  secrets: []
  # The group that has the home task, if the application has relations, and its OData services.
  home: ""
  services: []
  files: []
  # The plan's folder in your own image, for a plan whose files do not fit into a ConfigMap.
  imagePath: ""

image:
  repository: demaq
  tag: ""  # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  bootstrap: ""
  # librdkafka settings: either here, or under the key client.properties of a Secret.
  settings: {}
  settingsSecret: ""
  # Secrets with certificates and keys. Each is mounted at /etc/demaq/secrets/NAME.
  mountSecrets: []

# The application's external variables: in the open, and as the keys of a Secret. Every pod gets the same.
variables: {}
variablesSecret: ""

logFormat: text  # or json

workers:
  # By group name, in place of the plan's. Replicas beyond a group's partitions stand by.
  replicas: {}
  storage:
    size: 10Gi
    className: ""
  resources:
    requests: {cpu: "1", memory: 512Mi}
  # For the workers of the group that has the home task. Any of them may come to hold all relations and views.
  home:
    storageSize: ""  # storage.size if empty
    # Merged over the resources above. The caches of large tables want about {requests: {memory: 1Gi}}.
    resources: {}
  terminationGracePeriodSeconds: 60

# It has a route for each queue with interface "http" or "soap", and for no other. It also serves the services.
gateway:
  enabled: true
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  # For services, each pod loads a replica of their tables from Kafka as it starts, and is ready only then.
  # The replica needs up to 130 MB of memory beyond the rest.
  tables:
    # Of the pod's temporary volume. Kubernetes evicts a pod that outgrows it.
    sizeLimit: 10Gi
    # A rollout counts as failed if a pod is not ready after this long.
    loadSeconds: 3600
  # A Secret with further variables, which only gateways get: callers, client secrets, passwords and keys.
  variablesSecret: ""
  # Secrets that only gateways mount, each at /etc/demaq/secrets/NAME: lists of callers, certificates and keys.
  mountSecrets: []
  tls:
    # A Secret with tls.crt and tls.key. The gateway then serves HTTPS in place of HTTP, and offers STARTTLS for mail.
    secret: ""
    # A Secret with ca.crt, the authority that issues the certificates of callers.
    clientCaSecret: ""
    # The Service's port, in place of service.port.
    port: 443
  # For deliveries and feeds. Give a proxy with a login by a queue's option `proxy` and a secret variable instead.
  proxy:
    http: ""
    https: ""
    noProxy: ""
  service:
    type: ClusterIP
    port: 80
    # For queues with interface "smtp": [{name: mail, port: 25, containerPort: 2525}]
    extraPorts: []
  ingress:
    enabled: false
    className: ""
    annotations: {}
    host: ""
    tlsSecret: ""
  # For queues with interface "file".
  volumes: []
  volumeMounts: []

# The hook that runs `planner apply` before any pod is replaced.
apply:
  enabled: true
  drainSeconds: 60
  # What the change may discard, as `planner apply --dry-run` names it. Empty it again after that upgrade.
  drop: []
  # Of the topics that it creates. Left out, they are 3 and 2 on a cluster with three brokers or more.
  replicationFactor: null
  minInsyncReplicas: null
  resources: {}

load:
  enabled: false
  workload: /examples/bookshop/workload.xml
  args: [--scale, "0.01", --rate, "50", --seconds, "300"]
  resources: {}

monitoring:
  # On the ServiceMonitor and the PrometheusRule, for your Prometheus's selectors.
  labels: {}
  serviceMonitor:
    enabled: false
    interval: 30s
  prometheusRule:
    enabled: false
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# For every pod.
pod:
  annotations: {}
  serviceAccountName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Set to null where the cluster assigns users, as OpenShift does.
  user: 10001
