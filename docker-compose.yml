# Headrace on one machine:  deploy/make-env && docker compose up --build --wait
# docs/deploying.md has the rest. Every HEADRACE_* setting in .env reaches the services.

name: headrace

x-settings: &settings
  HEADRACE_DATABASE_URL: postgresql://headrace:${POSTGRES_PASSWORD:?Run deploy/make-env}@postgres:5432/headrace
  HEADRACE_NATS_URL: nats://headrace:${NATS_SERVICE_PASSWORD:?Run deploy/make-env}@nats:4222
  HEADRACE_API_KEY: ${HEADRACE_API_KEY:?Run deploy/make-env}
  HEADRACE_ENCRYPTION_KEY: ${HEADRACE_ENCRYPTION_KEY:?Run deploy/make-env}
  HEADRACE_FILE_ROOTS: /var/lib/headrace/files

x-server: &server
  restart: unless-stopped
  logging:
    driver: local  # It rotates, which the default does not.

x-service: &service
  <<: *server
  image: headrace:local
  pull_policy: never
  env_file:
    - {path: .env, required: false}
  environment: *settings
  volumes:
    - files:/var/lib/headrace/files
  depends_on: &servers
    nats: {condition: service_healthy}
    postgres: {condition: service_healthy}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-worker: &worker
  <<: *service
  depends_on:
    <<: *servers
    # So that it stops after them: a worker needs it to bring its tasks to a clean end.
    scheduler: {condition: service_started}

x-health: &health
  interval: 5s
  timeout: 5s
  start_period: 60s

services:
  gateway:
    <<: *service
    # The other four run the image that this one builds.
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [EXTRAS]
    command: [serve, gateway]
    environment:
      <<: *settings
      HEADRACE_PORT: "8000"
      HEADRACE_URL: http://127.0.0.1:8000  # For `docker compose exec gateway headrace …`.
      HEADRACE_SECRET_DEMO: ${DEMO_PASSWORD:?Run deploy/make-env}
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000

  scheduler:
    <<: *service
    command: [serve, scheduler]

  reader:
    <<: *worker
    command: [serve, reader]

  writer:
    <<: *worker
    command: [serve, writer]

  stats:
    <<: *service
    command: [serve, stats]

  postgres:
    <<: *server
    image: postgres:17
    command: [postgres, --max_connections=300]
    environment:
      POSTGRES_USER: headrace
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Run deploy/make-env}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      # By TCP: while the image sets the server up, only its socket answers.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=headrace]

  nats:
    <<: *server
    image: nats:2.11-alpine
    command: [nats-server, --config, /etc/headrace/single.conf]
    environment:
      # NATS parses each value, so they bring their own quotes.
      NATS_LISTEN: '"0.0.0.0:4222"'
      NATS_MONITOR: '"127.0.0.1:8222"'
      NATS_DATA: '"/data"'
      NATS_SERVICE_PASSWORD: '"${NATS_SERVICE_PASSWORD:?Run deploy/make-env}"'
      NATS_SUBSCRIBER_PASSWORD: '"${NATS_SUBSCRIBER_PASSWORD:?Run deploy/make-env}"'
    ports:
      - ${NATS_ADDRESS:-127.0.0.1:4222}:4222
    volumes:
      - ./deploy/nats:/etc/headrace:ro
      - nats:/data
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  demo-mysql:
    <<: *server
    profiles: [demo]
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: shop
      MYSQL_USER: demo
      MYSQL_PASSWORD: ${DEMO_PASSWORD:?Run deploy/make-env}
    volumes:
      - ./deploy/demo/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - demo-mysql:/var/lib/mysql
    healthcheck:
      <<: *health
      test: [CMD, mysqladmin, --host=127.0.0.1, ping]

  demo-postgres:
    <<: *server
    profiles: [demo]
    image: postgres:17
    command: [postgres, --wal_level=logical]
    environment:
      POSTGRES_USER: demo
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${DEMO_PASSWORD:?Run deploy/make-env}
    volumes:
      - demo-postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --username=demo, --dbname=shop]

  collector:
    <<: *server
    profiles: [telemetry]
    image: otel/opentelemetry-collector-contrib:0.135.0
    command: [--config=/etc/headrace/collector.yaml]
    volumes:
      - ./deploy/telemetry/collector.yaml:/etc/headrace/collector.yaml:ro

  jaeger:
    <<: *server
    profiles: [telemetry]
    image: jaegertracing/jaeger:2.10.0
    ports:
      - 127.0.0.1:16686:16686

  prometheus:
    <<: *server
    profiles: [telemetry]
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/telemetry/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/telemetry/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *server
    profiles: [telemetry]
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Run deploy/make-env}
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/telemetry/grafana/grafana.ini:/etc/grafana/grafana.ini:ro
      - ./deploy/telemetry/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/telemetry/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  files:
  postgres:
  nats:
  demo-mysql:
  demo-postgres:
  prometheus:
  grafana:
