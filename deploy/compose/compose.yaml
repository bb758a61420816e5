# For a trial: one node of each, no authentication, and ports on loopback only.
name: kanat
services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    depends_on: [kafka]
    restart: on-failure
    ports: ["127.0.0.1:8081:8081"]
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092

  nats:
    image: nats:2.15
    command: ["--jetstream", "--store_dir", "/data"]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]

  # It waits for the brokers by itself.
  kanat:
    build: ../..
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 15s
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["./kanat:/etc/kanat:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/kanat.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/kanat.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/kanat.yaml:ro
      - ../grafana:/dashboards:ro

volumes:
  kafka:
  nats:
