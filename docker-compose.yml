# PostgreSQL, the API, and a worker: profile `gpu`, or `cpu` for the simulator.
# Copy .env.example to .env, fill it in, and run `docker compose up --build --wait`. See docs/deploy.md.
name: warpgrade

x-lasting: &lasting
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 50m, max-file: "5"}

x-service: &service
  <<: *lasting
  build:
    context: .
    dockerfile: Dockerfile.service
    args:
      BUILD_IMAGE: ${BUILD_IMAGE:-node:22-slim}
      BASE_IMAGE: ${SERVICE_BASE_IMAGE:-python:3.12-slim}
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

# A setting with no value here is passed on from .env or the shell, if it is set there.
x-settings: &settings
  WARPGRADE_DATABASE_URL: ${WARPGRADE_DATABASE_URL:-postgresql://warpgrade@db/warpgrade}
  # Beside the URL, so that none of its characters needs escaping.
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, to a password of your own}
  WARPGRADE_LOG_FORMAT:
  WARPGRADE_LOG_LEVEL:
  WARPGRADE_WORKER_TIMEOUT_SECONDS:

x-worker-settings: &worker-settings
  <<: *settings
  WARPGRADE_SANDBOX: docker
  # Not the tag of `warpgrade build-image`, which may be of another version.
  WARPGRADE_DOCKER_IMAGE: &sandbox-image ${COMPOSE_PROJECT_NAME}-sandbox:compose
  WARPGRADE_DOCKER_DEVICES:
  WARPGRADE_DOCKER_ENV:
  WARPGRADE_DOCKER_LABELS:
  WARPGRADE_DOCKER_MOUNTS:
  WARPGRADE_DOCKER_PYTHON:
  WARPGRADE_GPU_MEMORY_MIB:
  WARPGRADE_GPUS:
  WARPGRADE_HARDENED:
  WARPGRADE_BINARY_CACHE_MIB:
  WARPGRADE_NICE:
  WARPGRADE_SIM_GPU:
  WARPGRADE_SLOTS:

x-worker: &worker
  <<: *service
  command: [warpgrade, worker]
  user: "0:0" # the socket's owner; whoever can use it is root on the host anyway
  volumes:
    - type: bind
      source: ${DOCKER_SOCKET:-/var/run/docker.sock}
      target: /var/run/docker.sock
  depends_on:
    db: {condition: service_healthy}
    sandbox: {condition: service_completed_successfully}
  stop_grace_period: 90s # it drains for up to 60 s, and then removes its sandboxes
  healthcheck:
    test: [CMD, warpgrade, worker-health]
    interval: 20s
    timeout: 20s
    start_period: 5m

services:
  db:
    <<: *lasting
    image: ${POSTGRES_IMAGE:-postgres:17}
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: warpgrade
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      # Over TCP: while it is being set up, it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, warpgrade]
      interval: 3s
      start_period: 1m

  api:
    <<: *service
    environment:
      <<: *settings
      # A proxy on the host reaches the container from a gateway in one of Docker's default ranges.
      WARPGRADE_TRUSTED_PROXIES: ${WARPGRADE_TRUSTED_PROXIES:-172.16.0.0/12,192.168.0.0/16}
      WARPGRADE_MAX_QUEUED:
      WARPGRADE_METRICS_TOKEN:
      WARPGRADE_OIDC_CLIENT_ID:
      WARPGRADE_OIDC_CLIENT_SECRET:
      WARPGRADE_OIDC_DOMAINS:
      WARPGRADE_OIDC_ENROLS:
      WARPGRADE_OIDC_ISSUER:
      WARPGRADE_OIDC_LOGIN_CLAIM:
      WARPGRADE_OIDC_TRUSTS_EMAIL:
      WARPGRADE_PUBLIC_URL:
      WARPGRADE_SUBMISSIONS_PER_MINUTE:
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000
    depends_on:
      db: {condition: service_healthy}
    stop_grace_period: 20s
    healthcheck:
      # Not /readyz: with no worker, the API still takes submissions.
      test: [CMD, python3, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
      interval: 10s
      timeout: 10s
      start_period: 5m

  # Only builds the image. Workers start their own containers from it.
  sandbox:
    profiles: [cpu, gpu]
    image: *sandbox-image
    pull_policy: never # and built only when the worker's is, so that the two match
    build:
      context: .
      args:
        BASE_IMAGE: ${SANDBOX_BASE_IMAGE:-python:3.12-slim}
        TORCH_INDEX: ${TORCH_INDEX:-}
    command: ["true"]
    network_mode: none

  worker-cpu:
    <<: *worker
    profiles: [cpu]
    environment:
      <<: *worker-settings
      WARPGRADE_DEVICE: sim

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *worker-settings
      WARPGRADE_DEVICE: cuda
    # NVIDIA's device files. When systemd reloads, it takes away every device that only the toolkit's hook gave.
    device_cgroup_rules: ["c 195:* rw"]
    deploy:
      resources:
        reservations:
          # The worker only watches the GPUs. Each sandbox is given its own, with the device files found here.
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}

volumes:
  database:
