# The whole system on one machine, for a trial: docker compose -f docker/compose.yaml up --build
name: stream-gate

x-stream-gate: &stream-gate
  build: {context: .., dockerfile: docker/Dockerfile}
  read_only: true
  tmpfs: ["/tmp:mode=1777"]  # For the document state, and for the review token.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure
  depends_on:
    input-topic: {condition: service_completed_successfully}
  environment:
    STREAM_GATE_BROKER: kafka:9092
    STREAM_GATE_INDEX_TOPIC: docs.index

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:19092:19092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      timeout: 15s
      start_period: 2m

  # The gate creates its outputs, but never an input.
  input-topic:
    image: apache/kafka:4.1.0
    entrypoint: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092"]
    command: --create --if-not-exists --topic docs.raw --partitions 4
    depends_on:
      kafka: {condition: service_healthy}

  gate:
    <<: *stream-gate
    # For a policy: POLICY_DIR=/its/directory GATE_OPTIONS=--policy=/etc/stream-gate/policy/FILE
    command: serve --http 0.0.0.0:6066 ${GATE_OPTIONS:---allow-unvalidated-policy}
    volumes: ["${POLICY_DIR:-.}:/etc/stream-gate/policy:ro"]
    stop_grace_period: 30s

  review:
    <<: *stream-gate
    # It makes its own token: docker compose -f docker/compose.yaml exec review cat /tmp/tokens
    entrypoint: [sh, -ec]
    command:
      - |
        echo "reviewer:$$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')" > /tmp/tokens
        exec stream-gate review --http 0.0.0.0:6067 --tokens-file /tmp/tokens \
          --cache-dir /var/cache/stream-gate
    ports: ["127.0.0.1:6067:6067"]
    volumes: ["review:/var/cache/stream-gate"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/stream-gate/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Viewers only, so there is no password to leave at its default.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-gate.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/stream-gate.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/stream-gate.yaml:ro
      - ../helm/stream-gate/files/dashboard.json:/etc/grafana/dashboards/stream-gate.json:ro

volumes:
  kafka:
  review:
