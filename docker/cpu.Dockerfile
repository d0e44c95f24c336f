# From the root of the repository: docker build -f docker/cpu.Dockerfile -t gknn:cpu .
FROM python:3.13-slim

RUN --mount=type=bind,target=/source sh /source/docker/install.sh /source plot

ENV PATH=/opt/gknn/bin:$PATH HOME=/home/gknn
USER 10001
WORKDIR /data
ENTRYPOINT ["gknn"]
CMD ["--help"]
