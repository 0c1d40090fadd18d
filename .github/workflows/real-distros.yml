name: Real k3s and k0s

on:
  schedule:
    - cron: "43 2 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  scenarios:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { distro: k0s, other: k3s }
          - { distro: k3s, other: k0s }
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    container:
      image: rust:1.95-bookworm
      # The lab boots containers, whose overlays cannot lie on this one's.
      options: --privileged --init --cgroupns=host --volume /var/cache/muster-lab
    env:
      DISTRO: ${{ matrix.distro }}
      OTHER: ${{ matrix.other }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - name: Download the releases that the lab names
        run: .github/download-distro "$DISTRO" /var/cache/muster-lab/releases >>"$GITHUB_ENV"
      - run: tests/scenarios tests/e2e --verbose -k "not $OTHER"
      - run: tests/faults --verbose -k "not $OTHER"
      - uses: actions/upload-artifact@v5
        if: failure()
        with:
          name: failures-${{ matrix.distro }}
          path: /var/cache/muster-lab/failures
          retention-days: 14
