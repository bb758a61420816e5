# yaml-language-server: $schema=../../kanat.schema.json
# Kanat follows changes to this file while it runs.
kafka:
  main:
    brokers: ["kafka:19092"]
    registry: {url: "http://registry:8081"}
    create_topics: true
nats: {servers: ["nats://nats:4222"]}
streams:
  CAMERAS: {max_age: 1d}
  COMMANDS: {max_age: 1d}
routes:
  cameras:
    from: {kafka: main, topics: ["camera_*"]}
    to: {stream: CAMERAS, subject: "cameras.{topic}.{key}"}
  commands:
    from: {stream: COMMANDS, subject: "commands.*"}
    to: {kafka: main, topic: commands, key: "{subject.2}"}
