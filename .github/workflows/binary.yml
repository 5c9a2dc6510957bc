name: Release the static binary

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  BINARY: rdrv-x86_64-linux

jobs:
  build:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build it
        run: |
          rustup toolchain install stable --profile minimal
          RUSTUP_TOOLCHAIN=stable packaging/build-static "$BINARY"
          test "$("./$BINARY" --version)" = "rdrv ${GITHUB_REF_NAME#v}"
          sha256sum "$BINARY" > "$BINARY.sha256"
      - name: Build an image with it, in an empty folder
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet
          cd "$(mktemp -d)"
          "$GITHUB_WORKSPACE/$BINARY" realise final.gfx1201
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: ${{ env.BINARY }}*

  # Apart from the build, so that no dependency's code runs with the right to write.
  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: binary
      - name: Publish it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" "$BINARY" "$BINARY.sha256" --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "CHANGELOG.md lists the changes."
