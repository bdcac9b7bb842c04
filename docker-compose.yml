# A playground: the four servers, and three proxies that share one limit.
# Nothing here has a password, so every port is published on loopback only.
# docs/compose.md walks through it.
name: sluice

x-check: &check
  interval: 3s
  timeout: 3s
  retries: 60

x-sluice: &sluice
  build: .
  depends_on:
    redis: {condition: service_healthy}
    seed: {condition: service_completed_successfully}

x-proxy: &proxy
  <<: *sluice
  command:
    - proxy
    - --listen=0.0.0.0:8080
    - --admin=0.0.0.0:9090
    - --upstream=http://upstream
    - --rules=nacos://nacos:8848/orders-flow-rules
    - --redis=redis://redis:6379
    - --namespace=orders

services:
  nacos:
    image: nacos/nacos-server:v3.1.0
    environment:
      MODE: standalone
      NACOS_AUTH_ENABLE: "false"
      NACOS_AUTH_ADMIN_ENABLE: "false"
      NACOS_AUTH_CONSOLE_ENABLE: "false"
      # The image demands these three even with auth off.
      NACOS_AUTH_TOKEN: cGxheWdyb3VuZC1vbmx5LXBsYXlncm91bmQtb25seS0xMjM0
      NACOS_AUTH_IDENTITY_KEY: playground
      NACOS_AUTH_IDENTITY_VALUE: playground
    ports:
      - 127.0.0.1:8848:8848 # API
      - 127.0.0.1:9848:9848 # gRPC, which clients expect at the API's port plus 1000
      - 127.0.0.1:8080:8080 # console
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:8848/nacos/v3/admin/core/state/readiness"]

  etcd:
    image: quay.io/coreos/etcd:v3.7.4
    command:
      - etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
    ports: ["127.0.0.1:2379:2379"]
    healthcheck:
      <<: *check
      test: [CMD, etcdctl, endpoint, health]

  consul:
    image: hashicorp/consul:1.21
    command: [agent, -dev, -client=0.0.0.0, -hcl=disable_update_check=true]
    ports: ["127.0.0.1:8500:8500"]
    healthcheck:
      <<: *check
      test: [CMD, consul, operator, raft, list-peers]

  redis:
    image: redis:8.8
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, ping]

  # Publishes the first rules. Nacos passes its health check before it takes writes,
  # so the first attempts may fail.
  seed:
    build: .
    restart: on-failure:20
    command: [push, --yes, "nacos://nacos:8848/orders-flow-rules", /rules.json]
    volumes: ["./examples/compose/rules.json:/rules.json:ro"]
    depends_on:
      nacos: {condition: service_healthy}

  # The service to guard.
  upstream:
    image: nginx:1.28-alpine

  proxy-1:
    <<: *proxy
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9091:9090"]
  proxy-2:
    <<: *proxy
    ports: ["127.0.0.1:8082:8080", "127.0.0.1:9092:9090"]
  proxy-3:
    <<: *proxy
    ports: ["127.0.0.1:8083:8080", "127.0.0.1:9093:9090"]

  # Lets Java Sentinel clients draw on the same limit.
  token-server:
    <<: *sluice
    command:
      - token-server
      - --listen=0.0.0.0:18730
      # Docker takes its networks from these ranges.
      - --allow=172.16.0.0/12
      - --allow=192.168.0.0/16
      - --rules=nacos://nacos:8848/orders-flow-rules
      - --redis=redis://redis:6379
      - --namespace=orders
    ports: ["127.0.0.1:18730:18730"]
