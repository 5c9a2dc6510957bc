# Written by `rdrv ci github`.
name: Lock, build and publish

on:
  workflow_call:
    inputs:
      track: { type: string, required: true }
      targets:
        description: The targets, with spaces between them
        type: string
        required: true
      settings:
        description: A JSON object. An empty value sets nothing
        type: string
        required: true
      update:
        description: Whether to lock what is newest
        type: boolean
        required: true
      release:
        description: If given, the lock and the sources stay in the cache, under a name that starts with it
        type: string
    secrets:
      RDRV_SIGNING_KEY:
        required: true

permissions: {}

jobs:
  rdrv:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Get one static rdrv for all jobs
        env:
          URL: ${{ vars.RDRV_URL }}
          SHA256: ${{ vars.RDRV_SHA256 }}
        run: |
          cd "$RUNNER_TEMP"
          if [[ -n $URL ]]; then
            curl --fail --location --retry 5 --output rdrv --url "$URL"
            sha256sum --check <<< "$SHA256  rdrv"
          elif grep --quiet --no-messages --line-regexp 'name = "rdrv"' "$GITHUB_WORKSPACE/Cargo.toml"; then
            "$GITHUB_WORKSPACE/packaging/build-static" "$PWD/rdrv"
          else
            echo "::error::Set the repository's variables RDRV_URL and RDRV_SHA256 to a static build of rdrv"
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: rdrv
          path: ${{ runner.temp }}/rdrv
          overwrite: true

  lock:
    needs: rdrv
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    outputs:
      graph: ${{ steps.lock.outputs.graph }}
      more: "true"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rdrv-runner
      - name: Lock, and freeze the graph into the cache
        id: lock
        env:
          RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
          TRACK: ${{ inputs.track }}
          TARGETS: ${{ inputs.targets }}
          SETTINGS: ${{ inputs.settings }}
          UPDATE: ${{ inputs.update }}
          RELEASE: ${{ inputs.release }}
        run: |
          read -ra targets <<< "$TARGETS"
          words=$(jq --raw-output '[to_entries[] | select(.value != null and .value != "") | "--set", "\(.key)=\(.value)"] | @sh' <<< "$SETTINGS")
          declare -a settings="($words)"
          graph=$TRACK-$GITHUB_RUN_ID keeping=--passing
          if [[ -n $RELEASE ]]; then
            graph=$RELEASE-$(printf '%s\n' "${settings[@]}" | sha256sum | cut -c 1-12)
            keeping=--extend
          fi
          if [[ $UPDATE == true ]]; then
            rdrv update --track "$TRACK" "${settings[@]}"
            keeping=${keeping/extend/replace}
          fi
          rdrv freeze --checks --track "$TRACK" "${settings[@]}" --name "$graph" "$keeping" --push "$CACHE" -- "${targets[@]}"
          echo "graph=$graph" >> "$GITHUB_OUTPUT"

  # @ROUNDS@
  result:
    needs: [lock, ALL_ROUNDS]
    if: ${{ !cancelled() && needs.lock.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: read
    outputs:
      made: ${{ steps.matrix.outputs.made }}
      images: ${{ steps.matrix.outputs.images }}
      missing: ${{ steps.matrix.outputs.missing }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rdrv-runner
        with:
          builds: "false"
      - name: Find the targets that have been made
        id: matrix
        env:
          RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
          TARGETS: ${{ inputs.targets }}
          GRAPH: ${{ needs.lock.outputs.graph }}
        run: |
          read -ra targets <<< "$TARGETS"
          rdrv ci matrix --from "$GRAPH" --cache "$CACHE" -- "${targets[@]}" >> "$GITHUB_OUTPUT"

  publish:
    needs: [lock, result]
    if: ${{ !cancelled() && needs.result.result == 'success' && needs.result.outputs.made != '[]' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.result.outputs.made) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rdrv-runner
      - name: Check the target, and push it if it is an image
        env:
          RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
          TARGET: ${{ matrix.target }}
          IMAGE_PATHS: ${{ needs.result.outputs.images }}
          GRAPH: ${{ needs.lock.outputs.graph }}
        run: |
          rdrv check "$TARGET" --from "$GRAPH" --push "$CACHE"
          path=$(jq --raw-output '.[env.TARGET]' <<< "$IMAGE_PATHS")
          [[ $path == null ]] || rdrv push "$TARGET" "$IMAGES$path" --from "$GRAPH" --cache "$CACHE"

  missing:
    needs: result
    if: ${{ !cancelled() && needs.result.result == 'success' && needs.result.outputs.missing != '[]' }}
    runs-on: ubuntu-24.04
    steps:
      - name: Name the targets that were not made
        env:
          MISSING: ${{ needs.result.outputs.missing }}
        run: |
          echo "::error::A step failed, or the rounds ran out, for $MISSING"
          exit 1
