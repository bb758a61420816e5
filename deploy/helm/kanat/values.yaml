image:
  repository: kanat
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# The routes file. Leave http.listen out: the image listens on :9464.
config: |
  kafka:
    main: {brokers: ["kafka:9092"]}
  nats: {servers: ["nats://nats:4222"]}
  streams:
    CAMERAS: {max_age: 3d}
  routes:
    cameras:
      from: {kafka: main, topics: ["camera_*"]}
      to: {stream: CAMERAS, subject: "cameras.{topic}.{key}"}

# The port of gateway.listen, if the routes file has a gateway.
gatewayPort: 0

# More files beside it, such as .proto files, by name.
files: {}

# Existing Secrets to mount, each at a folder, as in {kanat-nats: /run/secrets/nats}.
secretMounts: {}

env: []
envFrom: []

# An existing service account, for identities such as AWS's.
serviceAccountName: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

podAnnotations: {}
nodeSelector: {}
tolerations: []
