FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/mien && /opt/mien/bin/pip install --no-cache-dir ".[server,postgres]"

FROM python:3.12-slim
COPY --from=build /opt/mien /opt/mien
RUN useradd --create-home --uid 10001 mien && install -d -o mien -m 700 /data
USER mien
# The gallery and the key are kept in /data/mien.
ENV PATH=/opt/mien/bin:$PATH XDG_DATA_HOME=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health', timeout=20)"]
ENTRYPOINT ["mien"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
