# The agent and nothing else. Needs BuildKit (the default since Docker 23) or Buildah, which skip the unused stage.
# For a binary built outside, which needs no base image:
#   manifests/image-root.sh target/release/nexus-agent dist/rootfs
#   docker build --build-arg FILES=prebuilt --file Dockerfile dist
ARG FILES=compiled

FROM docker.io/library/rust:1.95-bookworm AS compiled
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package nexus-agent \
    && sh manifests/image-root.sh target/release/nexus-agent /rootfs

FROM scratch AS prebuilt
COPY rootfs/ /rootfs/

FROM ${FILES} AS files

FROM scratch
COPY --from=files /rootfs/ /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/nexus-agent"]
