name: Tools
description: Adds to Rust's Debian image what tests/setup and .ci/run expect to find.
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none
    - shell: sh
      run: |
        rustup component add clippy rustfmt
        # The runner's user owns the checkout, and the container runs as root.
        git config --global --add safe.directory '*'
