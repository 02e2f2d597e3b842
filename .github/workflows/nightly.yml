# Written by `torchmatrix init --ci`. These repository variables adapt it:
#   TORCHMATRIX_SOURCE        what pip installs torchmatrix from
#   TORCHMATRIX_REQUIRE       the targets that a published image must be good on, such as "cpu h100"
#   TORCHMATRIX_GPU_RUNNERS   the labels of self-hosted GPU runners, such as ["h100", "v100"]
name: Nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency: nightly

env:
  SOURCE: ${{ vars.TORCHMATRIX_SOURCE || '.' }}
  TORCHMATRIX_MATRIX: "matrix.yaml"
  HISTORY: nightly-history

defaults:
  run:
    shell: bash
    working-directory: "."

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      started: ${{ steps.plan.outputs.started }}
      images: ${{ steps.plan.outputs.images }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # a project's version may come from its newest tag
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "${SOURCE:?Set the repository variable TORCHMATRIX_SOURCE}"
      - id: plan
        name: Plan
        run: |
          # `latest` and ranges move here, once, so that every job of the night sees the same cells.
          torchmatrix lock --upgrade --releases only
          night=$RUNNER_TEMP/night
          mkdir -p "$night"
          if [ -e images/torch-releases.json ]; then cp --parents images/torch-releases.json "$night"; fi
          matrix=$(torchmatrix plan --format github)
          history=$(git ls-remote --heads origin "$HISTORY")
          {
            echo "matrix=$matrix"
            echo "started=$(date --utc +%FT%TZ)"
            echo "images=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >> "$GITHUB_OUTPUT"
          if [ -n "$history" ]; then
            git fetch --depth 1 origin "$HISTORY"
            git show FETCH_HEAD:known-good.json > "$night/known-good.json" || rm "$night/known-good.json"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: night-known-good
          path: ${{ runner.temp }}/night
          if-no-files-found: ignore
          overwrite: true

  cell:
    name: ${{ matrix.cell }}
    needs: plan
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      CELLS: ${{ matrix.cells }}
      IMAGES: ${{ needs.plan.outputs.images }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # a project's version may come from its newest tag
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "$SOURCE"
      - name: Make room
        # A runner promises 14 GB, and an NGC image takes more.
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: actions/download-artifact@v5
        with:
          pattern: night-known-good
          merge-multiple: true
          path: "."
      - name: Lock, build and probe
        # A cell's own failure travels as a result, and the report decides what it means. An outage fails this job.
        run: |
          mkdir -p "$RUNNER_TEMP/night"
          trouble=0
          for cell in $CELLS; do
            code=0
            torchmatrix lock --cell "$cell" --upgrade --releases keep --record &&
              torchmatrix build --cell "$cell" --locked --push "$IMAGES/candidates" &&
              torchmatrix probe --cell "$cell" || code=$?
            # After an outage, last night's lock stands, and its verdicts with it.
            if [ "$code" -gt 1 ]; then
              trouble=$code
            elif [ -d "images/$cell" ]; then
              cp -r --parents "images/$cell" "$RUNNER_TEMP/night"
            fi
            torchmatrix prune --all || true
            torchmatrix probe --cell "$cell" --published || [ $? = 1 ] || trouble=3
            torchmatrix prune --all || true
          done
          if [ -d results ]; then cp -r results "$RUNNER_TEMP/night"; fi
          exit "$trouble"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: night-cell-${{ matrix.cell }}
          path: ${{ runner.temp }}/night
          overwrite: true

  gpu:
    name: ${{ matrix.runner }}
    needs: [plan, cell]
    if: ${{ !cancelled() && needs.plan.result == 'success' && vars.TORCHMATRIX_GPU_RUNNERS }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    timeout-minutes: 360
    permissions:
      contents: read
      packages: read
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(vars.TORCHMATRIX_GPU_RUNNERS || '[]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # a project's version may come from its newest tag
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install --force-reinstall "$SOURCE"
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: actions/download-artifact@v5
        with:
          pattern: night-*
          merge-multiple: true
          path: "."
      - name: Probe the same digests
        run: |
          trouble=0
          torchmatrix probe --staged || [ $? = 1 ] || trouble=3
          torchmatrix probe --published || [ $? = 1 ] || trouble=3
          torchmatrix prune || true
          mkdir -p "$RUNNER_TEMP/night" results
          cp -r results "$RUNNER_TEMP/night"
          exit "$trouble"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: night-gpu-${{ strategy.job-index }}
          path: ${{ runner.temp }}/night
          overwrite: true

  report:
    needs: [plan, cell, gpu]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      issues: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    env:
      IMAGES: ${{ needs.plan.outputs.images }}
      STARTED: ${{ needs.plan.outputs.started }}
      REQUIRE: ${{ vars.TORCHMATRIX_REQUIRE || 'cpu' }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # a project's version may come from its newest tag
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "$SOURCE"
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Restore the history
        run: |
          history=$(git ls-remote --heads origin "$HISTORY")
          if [ -n "$history" ]; then
            git fetch --depth 1 origin "$HISTORY:$HISTORY"
            git -C "$GITHUB_WORKSPACE" archive "$HISTORY" | tar --extract
          fi
      - uses: actions/download-artifact@v5
        with:
          pattern: night-*
          merge-multiple: true
          path: "."
      - id: publish
        name: Publish
        # 1 means that a cell was refused, which leaves its tag where it was.
        run: torchmatrix publish --to "$IMAGES" --require "$REQUIRE" || [ $? = 1 ]
        continue-on-error: true
      - id: report
        name: Report
        run: |
          torchmatrix report --since "$STARTED" --fail-on regression || echo "code=$?" >> "$GITHUB_OUTPUT"
          cat report/changes.md report/table.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the history
        if: ${{ !cancelled() && steps.report.outcome != 'skipped' }}
        env:
          GIT_INDEX_FILE: ${{ runner.temp }}/index
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "github-actions[bot]@users.noreply.github.com"
          for path in results images known-good.json; do
            if [ -e "$path" ]; then git --work-tree=. add --force "$path"; fi
          done
          parent=$(git rev-parse --quiet --verify "refs/heads/$HISTORY" || true)
          commit=$(git commit-tree "$(git write-tree)" ${parent:+-p "$parent"} -m "Night of $STARTED")
          git push origin "$commit:refs/heads/$HISTORY"
      - name: Open or update the issue
        if: ${{ !cancelled() && steps.report.outcome == 'success' && steps.report.outputs.code == '1' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh label create nightly-regression --force
          number=$(gh issue list --label nightly-regression --json number --jq '.[0].number // empty')
          if [ -n "$number" ]; then
            gh issue comment "$number" --body-file report/changes.md
          else
            gh issue create --title "Nightly regression" --label nightly-regression --body-file report/changes.md
          fi
      - uses: actions/upload-pages-artifact@v4
        with:
          path: "./report"
      - id: deploy
        uses: actions/deploy-pages@v4
      - name: Fail on a regression, or when publishing broke
        if: ${{ steps.report.outputs.code || steps.publish.outcome == 'failure' }}
        run: exit 1
