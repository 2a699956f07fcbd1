# Publishes the mirror every night in four shards, signed with the workflow's
# own identity, and proposes the new lock in a pull request. Until that is merged,
# the Action carries each shard's lock from one night to the next.
# Copy to .github/workflows/, and pin the fixarch Action to a commit.
# images.yaml needs keyless signing with this file as its identity (docs/guides/signing.md),
# and the repository's settings must let Actions create pull requests.
name: Publish the mirror

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency: mirror

jobs:
  publish:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
      id-token: write # for keyless signing
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - uses: docker/login-action@c94ce9fb468520275223c153574b00df6fe4bcc9 # v3.7.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # Only for images that need a rebuild.
      - uses: docker/setup-buildx-action@8d2750c68a42422c14e847fe6c8ac0403b4cbd6f # v3.12.0
      - uses: fixarch/fixarch/ci/action@main
        with:
          command: publish
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          args: --report=report.json
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: |
            images.lock
            report.json

  propose-lock:
    needs: publish
    if: ${{ !cancelled() }} # one image's failure should not lose the others' digests
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          pattern: shard-*
          path: shards
      - name: Join the reports
        uses: fixarch/fixarch/ci/action@main
        with:
          command: merge
          args: |
            shards/shard-0/report.json
            shards/shard-1/report.json
            shards/shard-2/report.json
            shards/shard-3/report.json
      - name: Join the locks, and propose the result
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/fixarch" merge shards/*/images.lock --to images.lock
          git add images.lock
          if git diff --cached --quiet; then exit 0; fi
          git switch -c update-images-lock
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' commit -m 'Update images.lock'
          git push --force origin update-images-lock
          if [ -z "$(gh pr list --head update-images-lock --json number --jq '.[].number')" ]; then
            gh pr create --head update-images-lock --title 'Update images.lock' --body 'These digests are on the mirror now.'
          fi
