# The bookshop under load: docker compose -f docker/compose.yaml up --build
# Its SOAP endpoint is 127.0.0.1:8080/bookshop, Prometheus is on :9090 and Grafana on :3000.
name: demaq

x-demaq: &demaq
  image: demaq:0.1.0
  pull_policy: never
  environment:
    DEMAQ_BOOTSTRAP: kafka:9092
  volumes: [plan:/plan]
  depends_on:
    apply: {condition: service_completed_successfully}

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data  # The image's default lies in /tmp, outside its volume.
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      timeout: 15s
      retries: 10

  plan:
    <<: *demaq
    build: {context: .., dockerfile: docker/Dockerfile}
    command: planner plan /examples/bookshop-soap/bookshop-soap.dq --hosts 1 --out /plan
    depends_on: {}

  apply:
    <<: *demaq
    command: planner apply /plan
    depends_on:
      plan: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}

  worker:
    <<: *demaq
    command: demaq worker /plan --group main --data /data --host 0.0.0.0 --metrics-port 9464
    volumes: [plan:/plan, worker:/data]
    restart: on-failure

  gateway:
    <<: *demaq
    # A published port does not reach the container's loopback. On this address, only declared interfaces have routes,
    # and only a service with a token or `public "yes"` is served. The replica of its tables lies in /tmp.
    command: demaq gateway /plan --host 0.0.0.0 --port 8080 --metrics-port 9464
    ports: ["127.0.0.1:8080:8080"]
    restart: on-failure

  load:
    <<: *demaq
    command: >-
      demaq load /examples/bookshop/workload.xml --plan /plan --bootstrap kafka:9092
      --scale 0.01 --rate 50 --seconds inf

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/demaq/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:11.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/demaq.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/demaq.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/demaq.yaml:ro
      - ../helm/demaq/files/dashboard.json:/etc/dashboards/demaq.json:ro

volumes:
  kafka:
  plan:
  worker:
