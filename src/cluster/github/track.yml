# Written by `rdrv ci github`.
name: Build the track @TRACK@

on:
  push:
    branches: ["**"]
  workflow_dispatch:
    inputs:
      update:
        description: Lock what is newest, in place of the committed lock
        type: boolean
        default: false
      # @ARCH@

concurrency: build-@TRACK@-${{ github.ref }}

permissions: {}

jobs:
  build:
    # A run moves the images' tags.
    if: github.event_name != 'push' || github.ref_name == github.event.repository.default_branch
    permissions:
      contents: read
      packages: write
    uses: ./.github/workflows/rdrv-build.yml
    secrets:
      RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
    with:
      track: "@TRACK@"
      targets: "@TARGETS@"
      update: ${{ inputs.update == true }}
      settings: >-
        {@SETTINGS@}
