# A farm on one machine, with PostgreSQL and S3. See docs/kubernetes.md.
name: gyre

x-gyre: &gyre
  image: ${GYRE_IMAGE:-gyre}
  pull_policy: never

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: gyre
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gyre]
      interval: 2s
      retries: 60
    networks: [storage]
    volumes: [postgres:/var/lib/postgresql/data]

  s3:
    image: ${S3_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    restart: unless-stopped
    # A folder there is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/gyre && exec minio server /data]
    environment:
      MINIO_ROOT_USER: gyre
      MINIO_ROOT_PASSWORD: &s3-password ${S3_PASSWORD:?choose a password of at least 8 characters for the store}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    networks: [storage]
    volumes: [s3:/data]

  server:
    <<: *gyre
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    command:
      - server
      - --listen=0.0.0.0:7420
      - --database=postgres://gyre@postgres/gyre?sslmode=disable
      - --storage=s3://gyre
    environment:
      GYRE_ADMIN_TOKEN: &admin-token ${GYRE_ADMIN_TOKEN:?choose the farm's first token}
      PGPASSWORD: *postgres-password
      AWS_ACCESS_KEY_ID: gyre
      AWS_SECRET_ACCESS_KEY: *s3-password
      AWS_ENDPOINT_URL: http://s3:9000
      AWS_REGION: us-east-1
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_started}
    networks: [storage, default]
    ports: ["127.0.0.1:${GYRE_PORT:-7420}:7420"]

  # Makes the agents' token, once, in a file that only root can read.
  agent-token:
    <<: *gyre
    user: root
    restart: on-failure:30
    entrypoint:
      - sh
      - -ec
      - |
        umask 077
        test -s /token/agent || gyre token create "compose-$$(date +%s)" --role agent --queue linux >/token/agent
    environment:
      GYRE_SERVER: http://server:7420
      GYRE_TOKEN: *admin-token
    depends_on: [server]
    volumes: [token:/token]

  agent:
    <<: *gyre
    user: root
    init: true
    restart: unless-stopped
    command: [agent, --queue=linux, --user=gyre-item, --token-file=/token/agent]
    environment:
      GYRE_SERVER: http://server:7420
      GYRE_HOME: /var/lib/gyre-agent
      GYRE_AGENT_SLOTS: ${GYRE_AGENT_SLOTS:-2}
    depends_on:
      agent-token: {condition: service_completed_successfully}
    deploy: {replicas: 2}
    # A stopped agent first finishes what it is running.
    stop_grace_period: 1h
    volumes: [token:/token:ro]

networks:
  storage: {internal: true}

volumes:
  postgres:
  s3:
  token:
