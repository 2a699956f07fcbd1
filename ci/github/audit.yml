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
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@c7c53464625b32c7a7e944ae62b3e17d2b600130 # v3.7.0
      - uses: docker/setup-buildx-action@8d2750c68a42422c14e847fe6c8ac0403b4cbd6f # v3.12.0
      - run: docker buildx build --platform linux/amd64,linux/arm64 --output type=oci,dest=image.tar .
      - uses: fixarch/fixarch/ci/action@main
        with:
          command: audit
          config: ""
          args: |
            --platform=linux/amd64,linux/arm64
            image.tar
      - uses: docker/login-action@c94ce9fb468520275223c153574b00df6fe4bcc9 # v3.7.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: skopeo copy --all --preserve-digests oci-archive:image.tar "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
