# Checks a project's own image before it is pushed, and pushes the very bytes that were checked.
# Copy to .github/workflows/, and pin the fixarch Action to a commit.
name: Release the image

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
  packages: write

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - run: docker buildx build --platform linux/amd64,linux/arm64 --output type=oci,dest=image.tar .
      - uses: fixarch/fixarch/ci/action@main
        with:
          command: audit
          config: ""
          args: |
            --platform=linux/amd64,linux/arm64
            image.tar
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: skopeo copy --all --preserve-digests oci-archive:image.tar "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
