# docs/deployment.md explains these.

image:
  repository: localhost/hotspur   # where you pushed the image of `cargo xtask dist`
  tag: ""                         # none: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's configuration, as in docs/configuration.md. The chart adds `listen`, `token_file`, `storage.directory`
# and `kubernetes.node`.
config:
  memory_limit: 128MiB
  services:
    detect: true
  storage:
    max_size: 256MiB

listen:
  address: 0.0.0.0                # "[::]" for pods with IPv6 addresses
  port: 7275

# A Secret whose value every route but the health checks then asks for.
token:
  secretName: ""
  key: token

storage:
  hostPath: ""                    # a folder on the node, which outlives the pod; none: an emptyDir

podMonitor:
  enabled: false                  # needs the Prometheus operator
  interval: 30s
  labels: {}

rbac:
  create: true
serviceAccount:
  create: true
  name: ""                        # none: named after the release
  annotations: {}

# From the measurements in docs/performance.md; docs/deployment.md, "Requests and limits", gives the reasons.
resources:
  requests:
    cpu: 20m                      # five services took 6m on 2 CPUs; add 1m for each further busy CPU
    memory: 128Mi                 # the hardest workload took 109 MiB, and five services 58 MiB
  limits:
    cpu: "1"                      # the hardest workload took 120m on average; merging old profiles adds up to 500m
    memory: 192Mi                 # keep it above config.memory_limit

# Where SELinux confines containers, as on Bottlerocket and OpenShift: spc_t. None: the runtime's default.
seLinuxType: ""

securityContext:
  runAsUser: 0                    # Kubernetes gives added capabilities to no other user
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    # Before Linux 5.11, also SYS_RESOURCE. Where kernel.perf_event_paranoid is above 2, also SYS_ADMIN.
    add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG]
  seccompProfile: {type: RuntimeDefault}
  appArmorProfile: {type: Unconfined}   # the default profile hides the node's own processes

env: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
# The processors that the image is built for.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
