# One gateway and its database. See docs/deploying.md.
name: karmada-gateway

services:
  gateway:
    build: .
    image: karmada-gateway
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 15s
    environment:
      KARMADA_GATEWAY_KUBECONFIG: /run/secrets/kubeconfig
      KARMADA_GATEWAY_DATABASE_URL: postgres://gateway:${POSTGRES_PASSWORD:?choose a password of letters and digits}@postgres/gateway
      KARMADA_GATEWAY_OIDC_ISSUER: ${OIDC_ISSUER:-}
      KARMADA_GATEWAY_OIDC_AUDIENCE: ${OIDC_AUDIENCE:-}
      KARMADA_GATEWAY_OIDC_CLIENT_ID: ${OIDC_CLIENT_ID:-}
      # The port is published on the host's loopback alone.
      KARMADA_GATEWAY_ALLOW_PLAIN_HTTP: "true"
    ports: ["127.0.0.1:8080:8080"]
    secrets: [kubeconfig]
    volumes: ["gateway:/var/lib/karmada-gateway"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]
      interval: 10s
      timeout: 5s
      start_period: 20s

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which the temporary server of the first start does not answer on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gateway]
      interval: 5s
      timeout: 5s
      start_period: 20s

secrets:
  kubeconfig:
    file: ${KARMADA_KUBECONFIG:?name the kubeconfig of the Karmada control plane}

volumes:
  gateway:
  postgres:
