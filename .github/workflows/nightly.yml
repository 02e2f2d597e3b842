# Written by `torchmatrix init --ci --publish --pages`. These repository variables adapt it:
#   TORCHMATRIX_SOURCE        what pip installs torchmatrix from
#   TORCHMATRIX_GPU_RUNNERS   the labels of self-hosted GPU runners, such as ["h100", "v100"]
#   TORCHMATRIX_REQUIRE       the targets that a published image must be good on, such as "cpu h100"
#   TORCHMATRIX_ALLOW_NGC     true also pushes images made from NVIDIA's NGC containers; read their licence first
name: Nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency: ${{ github.workflow_ref }}

env:
  SOURCE: ${{ vars.TORCHMATRIX_SOURCE || '.' }}
  TORCHMATRIX_MATRIX: "matrix.yaml"
  TORCHMATRIX_ALLOW_NGC: ${{ vars.TORCHMATRIX_ALLOW_NGC }}
  HISTORY: nightly-history
  # A run on another branch leaves the issue, the published images and the site alone.
  ON_DEFAULT_BRANCH: ${{ github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch }}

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
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # for the tag that a project's version may come from, and for the history's branch
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "${SOURCE:?Set the repository variable TORCHMATRIX_SOURCE}"
      - id: plan
        name: Look for new torch releases
        run: torchmatrix nightly plan --published-on "$HISTORY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: night-plan
          path: ${{ runner.temp }}/outgoing
          if-no-files-found: ignore
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  # Resolving can run build scripts on the runner itself, so it is kept from the job that may push.
  lock:
    name: lock ${{ matrix.cell }}
    needs: plan
    if: ${{ !cancelled() && needs.plan.outputs.matrix }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      CELLS: ${{ matrix.cells }}
      STARTED: ${{ needs.plan.outputs.started }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # for the tag that a project's version may come from, and for the history's branch
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "$SOURCE"
      - name: Make room
        # A runner promises 14 GB, and an NGC image takes more.
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: actions/download-artifact@v8
        with:
          pattern: night-plan
          merge-multiple: true
          path: ${{ runner.temp }}/received
      - name: Lock
        run: torchmatrix nightly lock --cells "$CELLS"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: lock-${{ matrix.cell }}
          path: ${{ runner.temp }}/outgoing
          if-no-files-found: ignore
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  # A cell's own failure travels as a result, and fails the job `report`. This job fails when it got no answer.
  cell:
    name: ${{ matrix.cell }}
    needs: [plan, lock]
    if: ${{ !cancelled() && needs.plan.outputs.matrix }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    permissions:
      contents: read
      packages: write  # the project's code runs only in containers here, which do not get the token
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      CELLS: ${{ matrix.cells }}
      STARTED: ${{ needs.plan.outputs.started }}
      IMAGES: ${{ needs.plan.outputs.images }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # for the tag that a project's version may come from, and for the history's branch
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "$SOURCE"
      - name: Make room
        # A runner promises 14 GB, and an NGC image takes more.
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
      - uses: actions/download-artifact@v8
        with:
          pattern: night-plan
          merge-multiple: true
          path: ${{ runner.temp }}/received
      - uses: actions/download-artifact@v8
        with:
          pattern: lock-${{ matrix.cell }}
          merge-multiple: true
          path: ${{ runner.temp }}/received
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build, push and probe
        run: torchmatrix nightly test --cells "$CELLS" --runtime docker --push "$IMAGES/candidates"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: night-cell-${{ matrix.cell }}
          path: ${{ runner.temp }}/outgoing
          if-no-files-found: ignore
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  gpu:
    name: GPU ${{ matrix.runner }}
    needs: [plan, cell]
    if: ${{ !cancelled() && needs.plan.outputs.matrix && join(fromJSON(vars.TORCHMATRIX_GPU_RUNNERS || '[]')) }}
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
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # for the tag that a project's version may come from, and for the history's branch
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install --force-reinstall "$SOURCE"
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: actions/download-artifact@v8
        with:
          pattern: night-plan
          merge-multiple: true
          path: ${{ runner.temp }}/received
      - uses: actions/download-artifact@v8
        with:
          pattern: night-cell-*
          merge-multiple: true
          path: ${{ runner.temp }}/received
      - name: Probe on the GPU
        run: torchmatrix nightly gpu --staged
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: night-gpu-${{ strategy.job-index }}
          path: ${{ runner.temp }}/outgoing
          if-no-files-found: ignore
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  # This job runs none of the project's code, and takes only results and locks from the others.
  report:
    needs: [plan, cell, gpu]
    if: ${{ !cancelled() && needs.plan.outputs.matrix }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write  # for the history's branch
      packages: write
      actions: read  # for the list of runs
      issues: write
    outputs:
      deploy: ${{ steps.summary.outputs.reported && steps.merge.outputs.newest && env.ON_DEFAULT_BRANCH == 'true' }}
      attempt: ${{ github.run_attempt }}
    env:
      STARTED: ${{ needs.plan.outputs.started }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # for the tag that a project's version may come from, and for the history's branch
          persist-credentials: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "$SOURCE"
      - uses: actions/download-artifact@v8
        with:
          pattern: night-*
          merge-multiple: true
          path: ${{ runner.temp }}/received
      # `newest` is empty when an older run is repeated, which must not replace what later ones wrote.
      - id: merge
        name: Merge tonight with the earlier nights
        env:
          GH_TOKEN: ${{ github.token }}
        run: torchmatrix nightly merge --branch "$HISTORY"
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: publish
        name: Publish
        if: ${{ steps.merge.outputs.newest && env.ON_DEFAULT_BRANCH == 'true' }}
        env:
          IMAGES: ${{ needs.plan.outputs.images }}
          REQUIRE: ${{ vars.TORCHMATRIX_REQUIRE || 'cpu' }}
        run: torchmatrix nightly publish --to "$IMAGES" --require "$REQUIRE"
      - name: Report, and fail while a blocking failure stands
        if: ${{ !cancelled() && steps.merge.outcome == 'success' }}
        run: torchmatrix report --since "$STARTED" --fail-on failure
      - id: summary
        name: Summarise, and fail on an outage
        if: ${{ !cancelled() && steps.merge.outcome == 'success' }}
        env:
          JOBS: plan=${{ needs.plan.result }} cell=${{ needs.cell.result }} gpu=${{ needs.gpu.result }} publish=${{ steps.publish.outcome }}
        run: torchmatrix nightly summarise --jobs "$JOBS"
      - name: Keep the history
        if: ${{ !cancelled() && steps.summary.outputs.packed && steps.merge.outputs.newest && env.ON_DEFAULT_BRANCH == 'true' }}
        run: torchmatrix nightly keep --branch "$HISTORY"
      - name: Keep the report
        if: ${{ !cancelled() && steps.summary.outputs.reported }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: ${{ runner.temp }}/site/report
          overwrite: true
          retention-days: 14
      - name: Open, update or close the issue
        if: ${{ !cancelled() && steps.summary.outputs.packed && steps.merge.outputs.newest && env.ON_DEFAULT_BRANCH == 'true' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: torchmatrix nightly issue

  pages:
    needs: report
    if: ${{ !cancelled() && needs.report.outputs.deploy == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - name: Refuse to be repeated alone
        if: ${{ needs.report.outputs.attempt != github.run_attempt }}
        working-directory: .
        run: |
          echo "::error::A later night may have deployed since. Re-run the job 'report', which checks that and then deploys."
          exit 1
      - uses: actions/download-artifact@v8
        with:
          name: report
          path: report
      - uses: actions/upload-pages-artifact@v5
        with:
          name: pages-${{ github.run_attempt }}  # a run cannot hold two of one name
          path: report
      - id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: pages-${{ github.run_attempt }}
