# From the repository's root: docker build -f docker/Dockerfile -t stream-gate .
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS build
WORKDIR /src
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --quiet --no-cache-dir uv \
    && python3 -m venv --without-pip /opt/stream-gate
ENV PATH=/opt/uv/bin:$PATH VIRTUAL_ENV=/opt/stream-gate UV_NO_CACHE=1

# pycld2 has no wheel for Python 3.14. The compiler stays in this stage.
RUN uv pip install --quiet --dry-run --only-binary :all: "pycld2>=0.42" 2>/dev/null \
    || { apt-get update -qq && apt-get install -qq --no-install-recommends g++; }

# The dependencies alone first, so that a change to the source reuses this layer.
# Arrow reads only local files here, so its network clients go.
COPY pyproject.toml constraints.txt ./
RUN uv pip install --quiet --constraints constraints.txt --requirements pyproject.toml \
    && cd /opt/stream-gate/lib/python3*/site-packages \
    && rm -rf pyarrow/include pyarrow/libarrow_flight* pyarrow/libarrow_s3* \
       pyarrow/libarrow_gcs* pyarrow/libarrow_azure* \
    && find numba numpy pyarrow scipy sklearn -type d -name tests -prune -exec rm -r {} + \
    && python3 -m compileall -q -j 0 .

COPY README.md LICENSE ./
COPY models models
COPY stream_gate stream_gate
RUN uv pip install --quiet --no-deps . \
    && python3 -m compileall -q /opt/stream-gate/lib/python3*/site-packages/stream_gate

# For each level of processor that docker/stream-gate may choose, and never for the builder's own.
# -P imports the installed package, not the source in the working directory.
RUN case "$(uname -m)" in x86_64) levels="x86-64-v2 x86-64-v3" ;; *) levels=generic ;; esac \
    && for level in $levels; do \
         NUMBA_CPU_NAME=$level NUMBA_CPU_FEATURES= NUMBA_CACHE_DIR=/opt/stream-gate/kernels \
           /opt/stream-gate/bin/python -P -m stream_gate.precompile || exit; \
       done \
    && chmod -R a+rX /opt/stream-gate/kernels

FROM ${BASE_IMAGE}
# The directory is for the review page's cache. A named volume takes its owner from the image.
RUN install -d -o 10001 -g 10001 /var/cache/stream-gate
COPY --from=build /opt/stream-gate /opt/stream-gate
COPY --chmod=755 docker/stream-gate /usr/local/bin/
USER 10001:10001
EXPOSE 6066 6067
ENTRYPOINT ["stream-gate"]
CMD ["--help"]
