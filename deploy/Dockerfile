# From the repository's root: docker build -f deploy/Dockerfile -t budwood .
FROM python:3.11-slim

COPY pyproject.toml README.md LICENSE /tmp/budwood/
COPY src /tmp/budwood/src
RUN pip install --no-cache-dir /tmp/budwood \
    && rm -r /tmp/budwood \
    && useradd --uid 1000 --create-home --home-dir /data --groups video budwood

# The home folder holds the model, its settings and the downloaded encoder weights.
USER budwood
WORKDIR /data
VOLUME /data
EXPOSE 8765
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8765/health', timeout=5)"]

# On this address it demands a token: BUDWOOD_TOKEN, or one that it makes and prints.
ENTRYPOINT ["budwood", "serve", "/data/model", "--host", "0.0.0.0", "--port", "8765"]
