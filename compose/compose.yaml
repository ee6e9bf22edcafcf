# Run ./make-secrets, then `docker compose up --detach --build`. See docs/operate.md.
name: gridtide

x-gridtide: &gridtide
  build: {context: .., dockerfile: compose/Dockerfile}
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 20s
  # Every role runs `web` too, on its container's loopback, to answer this check.
  healthcheck:
    test:
      - CMD
      - python3
      - -c
      - import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=4)
      - http://127.0.0.1:8080/readyz
    interval: 15s
    timeout: 5s
    start_period: 60s

x-role: &role
  <<: *gridtide
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}
  volumes: ["./site:/etc/gridtide:ro"]
  secrets: [kafka_password, postgres_password]
  environment: &environment
    GRIDTIDE_CONFIG: /etc/gridtide/config.yaml
    GRIDTIDE_LOG_FORMAT: json
    GRIDTIDE_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    GRIDTIDE_KAFKA__SASL__MECHANISM: PLAIN
    GRIDTIDE_KAFKA__SASL__USERNAME: gridtide
    GRIDTIDE_KAFKA__SASL__PASSWORD__FILE: /run/secrets/kafka_password
    GRIDTIDE_STORE__URL: postgresql://gridtide@postgres:5432/gridtide
    GRIDTIDE_STORE__PASSWORD__FILE: /run/secrets/postgres_password

x-published: &published
  GRIDTIDE_WEB__HOST: 0.0.0.0
  GRIDTIDE_WEB__TOKEN__FILE: /run/secrets/web_token

services:
  usage:  # scale it up to the number of partitions
    <<: *role
    command: [run, --only, "usage,web"]

  decisions:  # further copies are standbys
    <<: *role
    command: [run, --only, "health,rank,allocate,web"]

  sources:
    <<: *role
    command: [run, --only, "sources,web"]
    hostname: sources  # by which a new container knows the sources that it no longer has
    secrets: [kafka_password, postgres_password, mqtt_password]
    environment:
      <<: *environment
      GRIDTIDE_MQTT__HOST: mosquitto
      GRIDTIDE_MQTT__PORT: "1883"
      GRIDTIDE_MQTT__USERNAME: gridtide
      GRIDTIDE_MQTT__PASSWORD__FILE: /run/secrets/mqtt_password

  web:
    <<: *role
    command: [run, --only, web]
    ports: ["127.0.0.1:8080:8080"]
    secrets: [kafka_password, postgres_password, web_token]
    environment:
      <<: [*environment, *published]

  demo:  # a simulated site, on the embedded log
    <<: *gridtide
    profiles: [demo]
    restart: "no"
    command: [demo]
    ports: ["127.0.0.1:8081:8080"]
    secrets: [web_token]
    environment: *published

  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data", "./kafka-client.properties:/etc/kafka/client.properties:ro"]
    secrets: [kafka_password]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      # INSIDE asks for the password too, since any user of the machine can reach a container's address.
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:SASL_PLAINTEXT,HOST:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL: PLAIN
      KAFKA_CONFIG_PROVIDERS: dir
      KAFKA_CONFIG_PROVIDERS_DIR_CLASS: org.apache.kafka.common.config.provider.DirectoryConfigProvider
      KAFKA_LISTENER_NAME_INSIDE_PLAIN_SASL_JAAS_CONFIG: &jaas >-
        org.apache.kafka.common.security.plain.PlainLoginModule required
        username="gridtide" password="$${dir:/run/secrets:kafka_password}"
        user_gridtide="$${dir:/run/secrets:kafka_password}";
      KAFKA_LISTENER_NAME_HOST_PLAIN_SASL_JAAS_CONFIG: *jaas
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # With no replica, only the disk stands between an acknowledged event and a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    healthcheck:
      test:
        - CMD
        - /opt/kafka/bin/kafka-topics.sh
        - --bootstrap-server=kafka:19092
        - --command-config=/etc/kafka/client.properties
        - --list
      interval: 30s
      timeout: 20s
      start_period: 60s

  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    secrets: [postgres_password]
    environment:
      POSTGRES_USER: gridtide
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gridtide]
      interval: 10s
      start_period: 30s

  mosquitto:
    image: eclipse-mosquitto:2.0.22
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes: ["mosquitto:/mosquitto/data", "./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro"]
    secrets: [mqtt_password]
    command:
      - sh
      - -ec
      - |
        rm -f /tmp/passwords
        (umask 077; echo "gridtide:$$(cat /run/secrets/mqtt_password)" >/tmp/passwords)
        mosquitto_passwd -U /tmp/passwords
        chown mosquitto:mosquitto /tmp/passwords
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    healthcheck:
      test:
        - CMD-SHELL
        - mosquitto_sub -E -t health -u gridtide -P "$$(cat /run/secrets/mqtt_password)"
      interval: 30s
      timeout: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules.yml:/etc/prometheus/rules.yml:ro
    secrets: [web_token]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["alertmanager:/alertmanager", "./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

secrets:
  kafka_password: {environment: KAFKA_PASSWORD}
  postgres_password: {environment: POSTGRES_PASSWORD}
  mqtt_password: {environment: MQTT_PASSWORD}
  web_token: {environment: WEB_TOKEN}

volumes:
  kafka:
  postgres:
  mosquitto:
  prometheus:
  alertmanager:
