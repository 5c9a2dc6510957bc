# Written by `rdrv ci github`.
name: One round of jobs

on:
  workflow_call:
    inputs:
      graph: { type: string, required: true }
      targets: { type: string, required: true }
    secrets:
      RDRV_SIGNING_KEY:
        required: true
    outputs:
      more:
        description: Whether this round had work, so that another may have
        value: ${{ jobs.plan.outputs.more }}

permissions: {}

env:
  GRAPH: ${{ inputs.graph }}
  RUN: ${{ github.run_id }}-${{ github.run_attempt }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: read
    outputs:
      jobs: ${{ steps.matrix.outputs.jobs }}
      more: ${{ steps.matrix.outputs.jobs != '[]' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rdrv-runner
        with:
          builds: "false"
      - name: Find the jobs that can start
        id: matrix
        env:
          RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
          TARGETS: ${{ inputs.targets }}
        run: |
          read -ra targets <<< "$TARGETS"
          rdrv ci matrix --from "$GRAPH" --cache "$CACHE" --run "$RUN" -- "${targets[@]}" >> "$GITHUB_OUTPUT"

  build:
    name: ${{ matrix.job.name }}
    needs: plan
    if: needs.plan.outputs.more == 'true'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rdrv-runner
      - name: Build until the deadline, and check and push an image that is finished
        env:
          RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
          STEPS: ${{ matrix.job.steps }}
          TARGET: ${{ matrix.job.target }}
          IMAGE_PATH: ${{ matrix.job.path }}
        run: |
          rdrv job "$STEPS" --from "$GRAPH" --push "$CACHE" --run "$RUN" --deadline 5h30m --verbose || exit $(($? == 75 ? 0 : $?))
          [[ -n $TARGET ]] || exit 0
          rdrv check "$TARGET" --from "$GRAPH" --push "$CACHE"
          rdrv push "$TARGET" "$IMAGES$IMAGE_PATH" --from "$GRAPH" --cache "$CACHE"
