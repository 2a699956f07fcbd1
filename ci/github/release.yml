# Publishes the plan that was reviewed in a pull request, once that is merged, and commits the new lock.
# Copy to .github/workflows/ with plan.yml, in place of publish.yml, and pin the fixarch Action to a commit.
# images.yaml needs keyless signing with this file, release.yml, as its identity (docs/guides/signing.md).
# The workflow must be allowed to push to main.
name: Release the reviewed plan

on:
  push:
    branches: [main]
    paths: [images.yaml]

permissions:
  actions: read
  contents: write
  id-token: write # for keyless signing
  packages: write
  pull-requests: read

concurrency: mirror

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          ref: main # with the lock of a release that has ended meanwhile
      - name: Fetch the plan of the pull request's last commit
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          MERGED: ${{ github.sha }}
        run: |
          commit=$(gh api "repos/$GH_REPO/commits/$MERGED/pulls" --jq '.[0].head.sha // empty')
          [ -n "$commit" ] || { echo "This commit came through no pull request, so it has no plan." >&2; exit 1; }
          run=$(gh run list --workflow plan.yml --commit "$commit" --status success --limit 1 --json databaseId --jq '.[].databaseId')
          [ -n "$run" ] || { echo "No plan of $commit has passed." >&2; exit 1; }
          gh run download "$run" --name plan --dir reviewed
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
          # To scan each new platform first, install a scanner and add a line like --gate=grype --fail-on high {image}
          args: --plan=reviewed/plan.json
      - name: Commit the lock
        if: ${{ !cancelled() && hashFiles('images.lock') != '' }} # one image's failure should not lose the others' digests
        run: |
          git add images.lock
          if git diff --cached --quiet; then exit 0; fi
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git commit -m 'Update images.lock'
          git pull --rebase origin main
          git push origin HEAD:main
