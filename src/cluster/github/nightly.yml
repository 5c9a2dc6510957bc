# Written by `rdrv ci github`.
name: Nightly build

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      update:
        description: Lock what is newest, as the daily run does
        type: boolean
        default: true
      # @ARCH@

concurrency: nightly

permissions: {}

jobs:
  build:
    permissions:
      contents: read
      packages: write
    uses: ./.github/workflows/rdrv-build.yml
    secrets:
      RDRV_SIGNING_KEY: ${{ secrets.RDRV_SIGNING_KEY }}
    with:
      track: nightly
      targets: "@TARGETS@"
      update: ${{ github.event_name == 'schedule' || inputs.update }}
      settings: >-
        {@SETTINGS@}
