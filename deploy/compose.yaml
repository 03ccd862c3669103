# The service and its cache:
#
#   MODELS=$PWD/models MODEL=books NGRAMD_API_KEYS=... docker compose -f deploy/compose.yaml up --build
name: ngramd

services:
  ngramd:
    build: ..
    command: [serve, "/models/${MODEL:?set MODEL to a model's name}.ngram"]
    environment:
      NGRAMD_API_KEYS: ${NGRAMD_API_KEYS:?set NGRAMD_API_KEYS to one or more keys}
      NGRAMD_REDIS_URL: redis://redis:6379/0
      NGRAMD_WORKERS: ${NGRAMD_WORKERS:-2}
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - type: bind # the directory: a file that is mounted by itself cannot be swapped
        source: ${MODELS:?set MODELS to the absolute path of a directory of models}
        target: /models
        read_only: true
    read_only: true
    stop_grace_period: 35s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on: [redis]
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    # Only a cache: nothing is saved, and the least frequently used keys are evicted.
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lfu]
    user: redis
    mem_limit: 384m
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
