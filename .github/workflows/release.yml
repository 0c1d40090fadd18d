name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    permissions:
      contents: read
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The coordinator needs the glibc that it was built with, so this is the oldest Debian that it runs on.
    container:
      image: rust:1.95-bookworm
      # The lab boots containers, whose overlays cannot lie on this one's.
      options: --privileged --init --cgroupns=host --volume /var/cache/muster-lab
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # `cargo install --git` cannot fetch from a shallow clone.
          fetch-depth: 0
      - uses: ./.github/actions/tools
      - name: Install the other architectures' toolchains
        run: |
          rustup target add aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
          apt-get update
          apt-get install --yes --no-install-recommends crossbuild-essential-arm64 crossbuild-essential-armhf
      - run: images/release/build --all
      - name: Check that the tag names this version
        run: test "$(target/dist/muster-amd64 --version)" = "muster ${GITHUB_REF_NAME#v}"
      - run: MUSTER_LAB_RELEASE=target/dist tests/install
      - uses: actions/upload-artifact@v5
        with:
          name: release
          path: target/dist
          if-no-files-found: error

  # Only this job may write, and it runs none of the project's code.
  draft:
    needs: build
    permissions:
      contents: write
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - run: sha256sum --check --strict SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes SHA256SUMS muster*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
