# deploy/make-env.sh && docker compose -f deploy/compose.yaml up --build --wait
name: twiceshy

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s

x-twiceshy: &twiceshy
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes: ["home:/var/lib/twiceshy"]
  tmpfs: [/tmp]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    <<: *confined
    image: redis:8
    user: redis
    working_dir: /data
    entrypoint: [sh, /etc/twiceshy/redis/start.sh, --bind, "* -::*"]
    environment:
      REDIS_AGENT_PASSWORD: ${REDIS_AGENT_PASSWORD:?run deploy/make-env.sh}
      REDIS_WORKER_PASSWORD: ${REDIS_WORKER_PASSWORD:?run deploy/make-env.sh}
      REDIS_OPERATOR_PASSWORD: ${REDIS_OPERATOR_PASSWORD:?run deploy/make-env.sh}
    volumes: ["./redis:/etc/twiceshy/redis:ro", "data:/data"]
    ports: ["127.0.0.1:6379:6379"]
    mem_limit: 2g
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$REDIS_AGENT_PASSWORD redis-cli --user agent ping | grep -q PONG"]
      interval: 5s
      start_period: 10m

  # The dashboard, the HTTP API and MCP, with a worker of its own.
  server:
    <<: *twiceshy
    command: [serve, --host, 0.0.0.0, --allow-host, server]
    environment:
      TWICESHY_URL: redis://worker:${REDIS_WORKER_PASSWORD}@redis:6379
      TWICESHY_ADMIN_TOKEN: ${TWICESHY_ADMIN_TOKEN:?run deploy/make-env.sh}
    ports: ["127.0.0.1:8750:8750"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8750/health')"]
      interval: 10s
      start_period: 30s

  # It shares the namespaces with the server, and takes them over while that restarts. Add more with --scale worker=N.
  worker:
    <<: *twiceshy
    command: [worker, --host, 0.0.0.0, --port, "8751"]
    environment:
      TWICESHY_URL: redis://worker:${REDIS_WORKER_PASSWORD}@redis:6379
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8751/health')"]
      interval: 10s
      start_period: 30s

  # For commands with all rights: docker compose -f deploy/compose.yaml run --rm operator doctor
  operator:
    <<: *twiceshy
    profiles: [tools]
    restart: "no"
    command: [doctor]
    environment:
      TWICESHY_URL: redis://operator:${REDIS_OPERATOR_PASSWORD}@redis:6379

volumes:
  data:
  home:
