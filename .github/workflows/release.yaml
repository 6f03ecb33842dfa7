# A tag v* publishes the plugin's archives, the krew manifest, the chart and the image.
# Needs the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD, for the registry in manifests/release.yaml.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  settings:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.read.outputs.image }}
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the version of the crates and of the chart
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml
          grep -Fx "appVersion: $GITHUB_REF_NAME" manifests/chart/Chart.yaml
      - name: manifests/release.yaml names this repository
        id: read
        run: |
          grep -Fx "repository: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY" manifests/release.yaml
          sed -n 's/^image: /image=/p' manifests/release.yaml >>"$GITHUB_OUTPUT"

  plugin:
    needs: settings
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc}
          - {runner: windows-2025, target: aarch64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - name: Keep line ends, since the manifests are compiled in
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update
      - run: cargo release-archives --target "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  image:
    needs: settings
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: ${{ needs.settings.outputs.image }}:${{ github.ref_name }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag "$IMAGE" .
      - run: docker run --rm --read-only "$IMAGE" --version
      - name: Push
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker push "$IMAGE"

  publish:
    needs: [settings, plugin, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      IMAGE: ${{ needs.settings.outputs.image }}:${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: plugin-*
          merge-multiple: true
          path: dist
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo release-archives --manifest-only
      - run: helm package manifests/chart --destination dist
      - name: Push one image for both architectures
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
