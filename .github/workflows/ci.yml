name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # The tests take Debian's executables for five architectures, and start containers.
    container:
      image: golang:1.26-bookworm
      options: --privileged --volume /tmp
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global safe.directory "$PWD" && make ci
