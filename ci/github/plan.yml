# Comments on each pull request with what its change to images.yaml would do to the mirror, and keeps that plan for
# release.yml. Copy to .github/workflows/, and pin the fixarch Action to a commit.
name: Plan the mirror

on:
  pull_request:
    paths: [images.yaml, images.lock]

permissions:
  contents: read
  packages: read
  pull-requests: write

jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - uses: docker/login-action@c94ce9fb468520275223c153574b00df6fe4bcc9 # v3.7.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: fixarch/fixarch/ci/action@main
        with:
          command: plan
          args: |
            --report=plan.json
            --report=plan.md
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: plan
          path: plan.json
      # A fork's token cannot comment, and its plan is in the job's summary.
      - name: Comment
        if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork && hashFiles('plan.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          # A comment has room for 65,536 characters.
          if [ "$(wc -c <plan.md)" -gt 65000 ]; then echo "The plan is too long for a comment: see the job's summary." >plan.md; fi
          printf '\nThis is the plan of %s.\n' "$COMMIT" >>plan.md
          gh pr comment "$NUMBER" --body-file plan.md
