name: Advisories

on:
  schedule:
    - cron: "17 4 * * *"
  pull_request:
    paths: [Cargo.lock, deny.toml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - run: tests/recipes/linters /opt/linters
      - run: /opt/linters/bin/cargo-deny --locked check advisories
