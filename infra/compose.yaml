# Needs the five secrets below in infra/.env; see docs/operators.md. None has a default.
# Dask has no passwords, so it lives on a network without a way in or out.
name: unhem

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}

x-s3: &s3
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"

x-client: &client
  <<: *s3
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: ${PREFECT_USER:?set it in .env}:${PREFECT_PASSWORD:?set it in .env}
  PREFECT_UI_URL: ${PREFECT_UI_URL:-http://127.0.0.1:4200}  # for the links in notices
  UNHEM_CONFIG: /etc/unhem.toml
  UNHEM_REVIEW_SECRET: ${UNHEM_REVIEW_SECRET:-}
  UNHEM_CLUSTER__SCHEDULER: tcp://scheduler:8786

x-unhem: &unhem
  image: unhem:local
  pull_policy: never
  restart: unless-stopped
  init: true
  networks: [inside]
  volumes: ["./unhem.toml:/etc/unhem.toml:ro"]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    networks: [inside]
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  # Of SeaweedFS's ports only S3's asks for keys, and its identity service can't be bound apart
  # from that one. So it has no network, and `s3` passes connections on to its S3 socket alone.
  seaweed:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=0 -master.volumeSizeLimitMB=1024 -s3 -s3.localSocket=/socket/s3 -s3.port.iceberg=0 -s3.iam=false
    environment: *keys
    network_mode: none
    volumes: ["s3:/data", "socket:/socket"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8333/status"]
      interval: 5s
      retries: 20

  s3:
    image: alpine/socat:1.8.0.0
    restart: unless-stopped
    command: TCP-LISTEN:8333,fork,reuseaddr,backlog=512 UNIX-CONNECT:/socket/s3
    networks: [inside, outside]
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["socket:/socket"]
    depends_on:
      seaweed: {condition: service_healthy}

  prefect:
    <<: *unhem
    build: {context: .., dockerfile: infra/Dockerfile}
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_USER}:${PREFECT_PASSWORD}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/unhem/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    networks: [inside, outside]
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 40

  bucket:
    <<: *unhem
    restart: "no"
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('lectures', exist_ok=True)"]
    environment: *s3
    depends_on:
      s3: {condition: service_started}

  deploy:
    <<: *unhem
    restart: "no"
    command: unhem serve --pool unhem
    environment: *client
    depends_on:
      prefect: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  worker:
    <<: *unhem
    command: prefect worker start --pool unhem --type process
    environment: *client
    networks: [inside, outside]  # to send notices; it listens on no port
    depends_on:
      deploy: {condition: service_completed_successfully}
      scheduler: {condition: service_started}

  scheduler:
    <<: *unhem
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  dask:
    <<: *unhem
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 2GiB --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *s3
    depends_on: [scheduler]
    deploy: {replicas: 4}

networks:
  inside: {internal: true}
  outside: {}

volumes:
  postgres: {}
  s3: {}
  socket:
    driver_opts: {type: tmpfs, device: tmpfs, o: mode=1777}
