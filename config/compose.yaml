# A board on two servers, behind HAProxy and on PostgreSQL.
# docs/sysop/deployment.md says how to start it.
name: doorserver

services:
  door: &server
    build: ..
    restart: unless-stopped
    # Longer than the server takes to notify its callers and let hosted doors save.
    stop_grace_period: 45s
    # For hosted doors' sandboxes:
    # security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    environment:
      DOORSERVER_DATABASE__URL: postgresql://door@database/door
      # Separate from the URL, in which some password characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in config/.env}
      DOORSERVER_PROXY__TRUSTED: 172.30.23.2
      DOORSERVER_TELNET__PROXY_PROTOCOL: "true"
    # The servers share their settings, art, host keys, doors and backups.
    volumes:
      - door:/data
    logging: &bounded
      driver: local
    depends_on:
      database:
        condition: service_healthy

  door2:
    <<: *server

  proxy:
    image: haproxy:3.2
    restart: unless-stopped
    # IPv4 only. Without 0.0.0.0, Docker's proxy would pass IPv6 callers on as one address, and
    # one caller's failed logins would ban them all. The manual explains how to enable IPv6.
    ports:
      - "0.0.0.0:2323:2323"
      - "0.0.0.0:8023:8023"
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    networks:
      default:
        ipv4_address: 172.30.23.2
    logging: *bounded

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: door
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in config/.env}
    volumes:
      - database:/var/lib/postgresql/data
    logging: *bounded
    healthcheck:
      # Use TCP, because the image's temporary first-run server also listens on the Unix socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "door"]
      interval: 5s
      retries: 12

networks:
  default:
    ipam:
      # The proxy's address is outside the range from which the others are assigned.
      config: [{subnet: 172.30.23.0/24, ip_range: 172.30.23.128/25}]

volumes:
  door:
  database:
