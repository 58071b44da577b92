name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  host:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:12
      # The sandbox's tests need user namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes --no-install-recommends python3-venv
      - run: ./bootstrap doctor --install --dev
      - run: .venv/bin/ruff check
      - run: .venv/bin/ruff format --check
      - run: .venv/bin/mypy
      - run: .venv/bin/pytest --numprocesses=auto tests/host

  matrix:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: debian:12
      # This passes on /dev/kvm where the runner has it. patchbed uses it if it runs a guest.
      options: --privileged
    env:
      XDG_CACHE_HOME: /var/cache
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes --no-install-recommends python3-venv zstd
      - uses: actions/cache@v4
        with:
          # Not sources/, whose object trees would overflow the repository's allowance.
          path: |
            /var/cache/patchbed/ccache
            /var/cache/patchbed/images
          key: patchbed-${{ github.run_id }}
          restore-keys: patchbed-
      - run: ./bootstrap matrix
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results
          path: build/matrix
