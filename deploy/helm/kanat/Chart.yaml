apiVersion: v2
name: kanat
description: A bridge between Kafka and NATS JetStream
type: application
version: 0.1.0
