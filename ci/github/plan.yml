# Shows in each pull request what a change to images.yaml would do to the mirror.
# Copy to .github/workflows/, and pin the fixarch Action to a commit.
name: Plan the mirror

on:
  pull_request:
    paths: [images.yaml, images.lock]

permissions:
  contents: read
  packages: read

jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: fixarch/fixarch/ci/action@main
        with:
          command: plan
