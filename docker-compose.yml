# Kafka, the learners, their oracles, three replays and the dashboard. Pipelines `payments`,
# `synthetic` and `real` carry the replays; `driftloop` waits for your own producers on 127.0.0.1:9092.
# KAFKA_PORT and DASHBOARD_PORT move the published ports.

x-driftloop: &driftloop
  # Built once, by the vacs service. Some builders would otherwise build it for each.
  image: driftloop:local
  pull_policy: never
  init: true
  restart: unless-stopped
  # Time for a learner to write its snapshot.
  stop_grace_period: 30s
  environment: &environment
    DRIFTLOOP_BOOTSTRAP: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy

x-health-timing: &health-timing
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 3m

x-agent: &agent
  <<: *driftloop
  environment:
    <<: *environment
    DRIFTLOOP_HEALTH_PORT: 8080
    # For a Prometheus on the Compose network. The port is not published.
    DRIFTLOOP_HEALTH_HOST: 0.0.0.0
    # Fewer, larger transactions keep the demo light.
    DRIFTLOOP_COMMIT_INTERVAL: 0.1
    DRIFTLOOP_STATE_DIR: /var/lib/driftloop
  volumes:
    # The row store, for learners with `hold`. It is a cache: Kafka has all of it.
    - rows:/var/lib/driftloop
  healthcheck:
    <<: *health-timing
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health')"]

x-replay: &replay
  <<: *driftloop
  restart: on-failure
  depends_on:
    vacs: &healthy
      condition: service_healthy
    onpeal: *healthy
    committee: *healthy
    oracle: *healthy

services:
  kafka:
    image: apache/kafka:4.1.1
    # Its log would bury the dashboard's address. `docker compose logs kafka` has it.
    attach: false
    restart: unless-stopped
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    volumes:
      - kafka:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # The synthetic replay never ends, so each partition keeps about 1 GB. Models are exempt.
      KAFKA_LOG_RETENTION_BYTES: 1000000000
      KAFKA_LOG_SEGMENT_BYTES: 100000000
      # Nothing expires by age, so that the models resume after weeks of `down`.
      KAFKA_LOG_RETENTION_MS: "-1"
      KAFKA_OFFSETS_RETENTION_MINUTES: 5256000
      KAFKA_HEAP_OPTS: -Xms128m -Xmx768m
    healthcheck:
      <<: *health-timing
      timeout: 30s
      test:
        - CMD-SHELL
        - KAFKA_HEAP_OPTS=-Xmx64m /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092 >/dev/null

  vacs:
    <<: *agent
    build: .
    # At every `up`, so that `git pull` takes effect. With nothing changed, it takes a moment.
    pull_policy: build
    command: python agents/vacs.py driftloop synthetic real

  onpeal:
    <<: *agent
    command: python agents/onpeal.py driftloop synthetic real

  committee:
    <<: *agent
    command: python agents/committee.py driftloop synthetic real

  oracle:
    <<: *agent
    command: python agents/oracle.py synthetic real

  payments-learner:
    <<: *agent
    command: >-
      driftloop worker --pipeline payments --learner committee --challenger hat
      --positive-label fraud --explain 3

  payments-oracle:
    <<: *agent
    # What it drops is left in the inbox, for you.
    command: python agents/oracle.py payments --drop 0.02

  payments:
    <<: *replay
    depends_on:
      payments-learner: *healthy
      payments-oracle: *healthy
    command: >-
      python producers/synthetic.py payments:days=3600,rows=1800000 --pipeline payments
      --rate 100 --resume

  synthetic:
    <<: *replay
    command: python producers/synthetic.py --pipeline synthetic --rate 1000 --resume

  real:
    <<: *replay
    command: python producers/dataset.py shuttle --pipeline real --rate 20 --resume

  dashboard:
    <<: *driftloop
    command: >-
      driftloop dashboard --pipelines payments,synthetic,real,driftloop --host 0.0.0.0 --port 8050
      --url http://127.0.0.1:${DASHBOARD_PORT:-8050} --token-file /var/lib/driftloop/token
    ports:
      - 127.0.0.1:${DASHBOARD_PORT:-8050}:8050
    volumes:
      - dashboard:/var/lib/driftloop
    healthcheck:
      <<: *health-timing
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8050/health')"]

volumes:
  kafka:
  rows:
  dashboard:
