# CleverCSV has no wheel for Python 3.15, and this image has no compiler.
FROM python:3.14-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[serve,database]" \
    && rm -r /source \
    && useradd --create-home --uid 1000 simfuse \
    && install -d -o simfuse -m 700 /state

USER 1000
# Kernels compile at the first start, and this user cannot write beside the package.
ENV NUMBA_CACHE_DIR=/state/kernels
VOLUME /state
EXPOSE 8000
HEALTHCHECK --start-period=5m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]

# It refuses to start without SIMFUSE_API_KEY. Arguments follow: a mounted model, --workers and so on.
ENTRYPOINT ["simfuse", "serve", "--host", "0.0.0.0", "--state", "/state"]
