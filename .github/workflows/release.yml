# Builds the packages for each platform. For a tag such as v0.1.0, it also publishes them.
# docs/install.md lists what the repository needs for that.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo test --locked
      - run: packaging/build packages
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: packages

  github:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: "{ubuntu,macos}-*"
          path: built
      # Every platform has written the launcher and server.json, so one copy of each is kept.
      - name: Collect the packages
        run: |
          mkdir packages
          for platform in built/*; do
            (cd "$platform" && sha256sum --check SHA256SUMS)
            cp "$platform"/* packages/
          done
          cd packages
          sha256sum taskward-* server.json > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages
          overwrite: true
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes packages/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  npm:
    needs: github
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      # The launcher goes last, so that nobody installs it without its binary.
      - name: Publish
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for package in ./taskward-{linux,darwin}-*.tgz "./taskward-${GITHUB_REF_NAME#v}.tgz"; do
            npm publish --provenance --access public "$package"
          done
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}

  pypi:
    needs: github
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: mkdir dist && mv ./*.whl dist/
      - uses: pypa/gh-action-pypi-publish@release/v1

  # The registry checks that the packages which server.json names exist.
  mcp-registry:
    needs: [npm, pypi]
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Publish
        run: |
          gh release download --repo modelcontextprotocol/registry \
            --pattern mcp-publisher_linux_amd64.tar.gz --output - | tar -xz mcp-publisher
          ./mcp-publisher login github-oidc
          ./mcp-publisher publish
        env:
          GH_TOKEN: ${{ github.token }}
