# From the root of the repository: docker build -f docker/cuda.Dockerfile -t gknn:cuda .
# For drivers older than CUDA 13, add: --build-arg CUDA=12.9.2 --build-arg EXTRA=cuda12
ARG CUDA=13.0.3
FROM nvidia/cuda:${CUDA}-base-ubuntu24.04
ARG EXTRA=cuda13

# Ubuntu withdraws old versions of its packages, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/source sh /source/docker/install.sh /source "plot,${EXTRA}"

ENV PATH=/opt/gknn/bin:$PATH HOME=/home/gknn
USER 10001
WORKDIR /data
ENTRYPOINT ["gknn"]
CMD ["--help"]
