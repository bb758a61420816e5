# yaml-language-server: $schema=kanat.schema.json
# Check it with: kanat check --connect -c kanat.yaml
name: plant1

kafka:
  main:
    brokers: "${KAFKA_BROKERS:-localhost:9092}"
nats:
  servers: "${NATS_SERVERS:-nats://localhost:4222}"

# Without max_age a stream fills up, and then holds its routes.
streams:
  CAMERAS: {max_age: 3d}
  AUDIT: {max_age: 90d}
  COMMANDS: {max_age: 1d}

routes:
  cameras:
    from: {kafka: main, topics: ["camera_*"], exclude: ["*_debug"]}
    dedup: {entity: "{key}", version: "{value.updated_at}"}
    to: {stream: CAMERAS, subject: "cameras.{topic}.{key}"}

  audit:
    from: {kafka: main, topics: [add_audit_record]}
    decode: json
    on_invalid: stop
    to: {stream: AUDIT, subject: 'audit.{header.site|"none"}'}

  commands:
    from: {stream: COMMANDS, subject: "commands.*.*", max_age: 5m}
    to: {kafka: main, topic: "statistic_cmd_{subject.2}", key: "{subject.3}"}
