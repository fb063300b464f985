# Kafka, Redis, workers and the gateway, reachable only from this machine.
#   REDIS_PASSWORD=... TOKEN=... docker compose up --scale worker=2
name: protocall

x-protocall: &protocall
  build:
    context: .
    dockerfile: deploy/Dockerfile
  environment: &addresses
    PROTOCALL_KAFKA: kafka:19092
    PROTOCALL_REDIS: redis://:${REDIS_PASSWORD:?choose a password of letters and digits}@redis:6379/0
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

x-llm: &llm
  <<: *protocall
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args: { EXTRAS: "[llm]", FETCH: --backbones }
  volumes:
    - chains:/home/protocall/chains

services:
  kafka:
    image: apache/kafka:4.2.2
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:19092
      interval: 10s
      retries: 12
    restart: unless-stopped

  redis:
    image: valkey/valkey:9.1
    ports: ["127.0.0.1:6379:6379"]
    user: valkey
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    # The password goes in on standard input, because any user can read a process's arguments.
    command:
      - sh
      - -c
      - |
        exec valkey-server - <<END
        save ""
        requirepass $$REDISCLI_AUTH
        END
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 5s
    restart: unless-stopped

  worker:
    <<: *protocall
    command: worker
    restart: unless-stopped

  gateway:
    <<: *protocall
    command: gateway
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:2575:2575"]
    environment:
      <<: *addresses
      PROTOCALL_TOKEN: ${TOKEN:?choose an API token of at least 16 characters}
      # Inside the container only. The ports above are published on loopback.
      PROTOCALL_GATEWAY: >-
        {"host": "0.0.0.0", "plaintext": true, "allow": ["172.16.0.0/12", "192.168.0.0/16"]}
    restart: unless-stopped

  chain:
    <<: *llm
    profiles: [chain]
    command: chain
    restart: unless-stopped

  train:
    <<: *llm
    profiles: [train]
    command: train --out chains/${CHAIN:-first}
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  chains:
  kafka:
