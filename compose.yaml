# MIEN_API_KEY=... POSTGRES_PASSWORD=... docker compose up
services:
  mien:
    build: .
    ports:
      # Drop "127.0.0.1:" to let other machines in.
      - "127.0.0.1:8000:8000"
    environment:
      MIEN_API_KEY: ${MIEN_API_KEY:?choose a long random key}
      MIEN_GALLERY: postgresql://mien@database/mien
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: mien
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "mien"]
      interval: 5s
      retries: 20
    restart: unless-stopped

volumes:
  database:
