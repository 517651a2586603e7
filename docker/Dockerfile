# From the project's root: docker build -f docker/Dockerfile -t demaq:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY demaq demaq
COPY dqlang dqlang
COPY planner planner
COPY topology topology
COPY workers workers
RUN python -m venv --without-pip /opt/demaq
RUN python -m pip --python /opt/demaq install --no-cache-dir --only-binary :all: --constraint constraints.txt ".[feed,sftp,xslt]"

FROM python:3.11-slim
COPY --from=build /opt/demaq /opt/demaq
COPY examples /examples
# A new named volume takes its owner from the image.
RUN install -d -o 10001 -g 10001 /data /plan /cache
ENV PATH=/opt/demaq/bin:$PATH PYTHONUNBUFFERED=1 XDG_CACHE_HOME=/cache
USER 10001:10001
WORKDIR /data
CMD ["demaq", "--help"]
