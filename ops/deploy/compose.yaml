# NATS, PostgreSQL and two containers of workers. See docs/operations.md.
name: ctrlflow

services:
  nats:
    image: nats:2-alpine
    command: [--config, /etc/nats/ctrlflow.conf, --addr, 0.0.0.0]
    environment:
      OPERATOR_PASSWORD: ${OPERATOR_PASSWORD:?see nats.conf}
      SENDER_PASSWORD: ${SENDER_PASSWORD:?see nats.conf}
      WATCHER_PASSWORD: ${WATCHER_PASSWORD:?see nats.conf}
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./nats.conf:/etc/nats/ctrlflow.conf:ro
      - nats:/var/lib/nats
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: ctrlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?use letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ctrlflow]
      interval: 2s
      retries: 30
    restart: unless-stopped

  workers:
    build:
      context: ../..
      dockerfile: ops/deploy/Dockerfile
    environment:
      CTRLFLOW_NATS: nats://operator:${OPERATOR_PASSWORD}@nats:4222
      CTRLFLOW_STORE: postgresql://ctrlflow:${POSTGRES_PASSWORD}@postgres/ctrlflow
    depends_on:
      nats: { condition: service_started }
      postgres: { condition: service_healthy }
    deploy:
      replicas: 2
    init: true
    # Keep this 20 s above CTRLFLOW_GRACE, or a drain is cut short.
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  nats:
  postgres:
