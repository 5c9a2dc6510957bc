# Written by `rdrv ci github`.
name: Release build

on:
  workflow_dispatch:
    inputs:
      rocm_version:
        description: ROCm's version, X.Y or X.Y.Z
        type: string
        default: 10.0.0
      migraphx_ref:
        description: MIGraphX's git ref, or empty for the release's branch
        type: string
      pytorch_version:
        description: PyTorch's version
        type: string
        default: 2.14.0
      ort_version:
        description: ONNX Runtime's git tag
        type: string
        default: v1.29.0
      use_prebuilt:
        description: Take AMD's wheels where they exist
        type: boolean
        default: true
      relock:
        description: Lock anew, and drop what an earlier run of this release has kept
        type: boolean
        default: false
      # @ARCH@

# A run extends what the last one for its version has kept.
concurrency: release-${{ inputs.rocm_version }}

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
      track: release
      targets: "@TARGETS@"
      update: ${{ inputs.relock }}
      release: release-${{ inputs.rocm_version }}
      settings: >-
        {"rocm_version": ${{ toJSON(inputs.rocm_version) }},
        "migraphx_ref": ${{ toJSON(inputs.migraphx_ref) }},
        "pytorch_version": ${{ toJSON(inputs.pytorch_version) }},
        "ort_version": ${{ toJSON(inputs.ort_version) }},
        "use_prebuilt": ${{ toJSON(inputs.use_prebuilt) }}, @SETTINGS@}
