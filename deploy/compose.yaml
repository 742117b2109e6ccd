# One gateway. With the four variables below set: docker compose -f deploy/compose.yaml up -d

name: dye4ai

x-dye4ai: &dye4ai
  build:
    context: ..
    dockerfile: deploy/Containerfile
  volumes:
    - home:/var/lib/dye4ai
    - ./config.toml:/var/lib/dye4ai/config.toml:ro
  environment:
    OPENAI_API_KEY: ${OPENAI_API_KEY:?the company's key}
    OPENAI_PROBE_KEY: ${OPENAI_PROBE_KEY:?an unrelated account's key}
    DYE4AI_PROXY_LOGIN: ${DYE4AI_PROXY_LOGIN:?user and password, joined by a colon}
    DYE4AI_ADMIN_LOGIN: ${DYE4AI_ADMIN_LOGIN:?user and password, joined by a colon}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  init:
    <<: *dye4ai
    command: [init]
    healthcheck:
      disable: true

  gateway:
    <<: *dye4ai
    depends_on:
      init:
        condition: service_completed_successfully
    ports: ["8787:8787", "8788:8788", "127.0.0.1:8789:8789"]
    restart: unless-stopped
    stop_grace_period: 135s

volumes:
  home:
