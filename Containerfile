# podman build --tag muster --file Containerfile .
# podman run --publish 7543:7543 --volume muster:/var/lib/muster-coordinator \
#   --env MUSTER_URL=https://HOST:7543 muster
#
# MUSTER_URL is where nodes reach it, which the container cannot guess.

FROM rust:1.95-bookworm AS build
# Agents for the architectures other than the image's own.
RUN rustup target add x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf \
 && apt-get update \
 && for arch in amd64 arm64 armhf; do \
      [ $arch = "$(dpkg --print-architecture)" ] || \
        apt-get install --yes --no-install-recommends crossbuild-essential-$arch || exit; \
    done
WORKDIR /src
COPY . .
RUN images/release/build --all --out /release \
 && mkdir /unpacked \
 && tar --extract --file /release/*.tar.gz --strip-components=1 --directory /unpacked

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /unpacked /usr/local
RUN groupadd --gid 7543 muster \
 && useradd --uid 7543 --gid 7543 --home-dir /var/lib/muster-coordinator --shell /usr/sbin/nologin muster \
 && install -d -o muster -g muster -m 700 /var/lib/muster-coordinator
# By number, so that Kubernetes can tell that it is not root.
USER 7543:7543
ENV MUSTER_DATA_DIR=/var/lib/muster-coordinator
VOLUME /var/lib/muster-coordinator
EXPOSE 7543
ENTRYPOINT ["muster"]
CMD ["serve"]
