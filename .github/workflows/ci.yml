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
    strategy:
      matrix:
        debian: [12, 13]
    container:
      image: debian:${{ matrix.debian }}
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

  debian-13:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:13
      options: --privileged
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git mmdebstrap
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The script passes the commit on in a bundle.
      - run: git config --global --add safe.directory "$PWD" && tests/long/debian-13 /srv/debian-13

  debian-12:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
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
            /var/cache/patchbed/own-ccache
            /var/cache/patchbed/images
          key: patchbed-${{ github.run_id }}
          restore-keys: patchbed-
      - run: ./bootstrap matrix
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results
          path: build/matrix
