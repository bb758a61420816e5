# yaml-language-server: $schema=../kanat.schema.json
# A plant with three Kafka clusters. Hosts, field names and plant.proto are invented: use your own.
name: plant1

kafka:
  main:
    brokers: ["kafka-1:9093", "kafka-2:9093"]
    tls: {ca_file: /etc/kanat/ca.pem}
    sasl: {mechanism: scram-sha-512, user: kanat, password_file: /run/secrets/kafka}
  asutp:
    brokers: ["asutp-kafka:9092"]
    registry: {url: "http://asutp-registry:8081"}
    read_only: true
  sandbox:
    brokers: ["sandbox-kafka:9092"]
nats:
  servers: ["tls://nats-1:4222", "tls://nats-2:4222"]
  nkey_file: /run/secrets/kanat.nk

streams:
  EVENTS: {max_age: 7d}
  CAMERAS: {max_age: 3d}
  COMMANDS: {max_age: 1d}
  AUDIT: {max_age: 90d}
  BROWSERS: {max_age: 1h}
  MODELS: {max_age: 30d}
  LAUNCHES: {max_age: 7d}
  SIGNALS: {max_age: 3d, max_bytes: 32GiB}
  UNITS: {max_age: 30d}

routes:
  events:
    from: {kafka: main, topics: ["${KAFKA_TOPIC_INFERENCE_SEND_EVENT:-inference_send_event}"]}
    decode: {format: protobuf, proto_file: plant.proto, message: plant.Event}
    dedup: {id: "{value.message_uuid|value.event_uuid}"}
    to: {stream: EVENTS, subject: "events.{value.camera_uuid}"}

  cameras:
    from: {kafka: main, topics: ["camera_*", "statistic_camera_*"], exclude: ["*_debug"]}
    decode:
      - {topics: ["statistic_*"], format: protobuf, proto_file: plant.proto, message: plant.Camera}
      - {format: json}
    dedup: {entity: "{key}", version: "{value.updated_at}"}
    to: {stream: CAMERAS, subject: "cameras.{topic}.{key}"}

  # commands.camera.7.<key> goes to statistic_cmd_camera_7. An old command is not acted on.
  camera_commands:
    from: {stream: COMMANDS, subject: "commands.camera.*.*", max_age: 5m}
    to: {kafka: main, topic: "statistic_cmd_camera_{subject.3}", key: "{subject.4}"}

  audit:
    from: {kafka: main, topics: [add_audit_record]}
    decode: json
    on_invalid: stop
    to: {stream: AUDIT, subject: audit.records}

  browsers:
    from: {kafka: main, topics: ["websocket_*"], start: latest}
    to: {stream: BROWSERS, subject: "browsers.{topic}.{key}"}

  models:
    from: {kafka: main, topics: ["model_version_*", models_storage_ready]}
    to: {stream: MODELS, subject: "models.{topic}.{key}"}

  launches:
    from: {kafka: main, topics: [continue_launch, change_launch_status]}
    to: {stream: LAUNCHES, subject: "launches.{topic}.{key}"}

  signals:
    from: {kafka: asutp, pairs: ["*"]}
    asutp:
      meta: {id: "{value.TagId}", tag: "{value.TagName}", key: "{value.DataKey}"}
      data: {key: "{key}", value: "{value.Val}", time: "{value.Ts}"}
    to: {stream: SIGNALS, subject: "signals.{pair}.{tag}"}

  # Another service computes these. Where none does, a route with "units" can.
  unit_states:
    from: {kafka: main, topics: ["asutp_unit_*"]}
    to: {stream: UNITS, subject: "units.{topic}.{key}"}

  # Progress is soon outdated, so it may be lost. Control may not.
  sandbox_status:
    from: {kafka: sandbox, topics: [processings_status_topic], start: latest}
    to: {core: "sandbox.status.{key}"}
  sandbox_control:
    from: {stream: COMMANDS, subject: "commands.sandbox.*", max_age: 5m}
    to: {kafka: sandbox, topic: processings_control_topic, key: "{subject.3}"}

gateway:
  listen: "127.0.0.1:8443"        # behind a proxy on this host; elsewhere, add tls
  origins: ["https://hmi.plant.example"]
  jwt:
    jwks_url: https://keycloak.plant.example/realms/plant/protocol/openid-connect/certs
    issuer: https://keycloak.plant.example/realms/plant
    audience: kanat
  acl:
    - {roles: [operator], read: ["browsers.>", "signals.>"]}
