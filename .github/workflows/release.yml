# Builds and tries a wheel on each system, and drafts a release of them for a version tag.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        # The kernels name no version of a system's libraries, so these tags are as old as LLVM's.
        include:
          - { os: ubuntu-24.04, tag: manylinux_2_17_x86_64 }
          - { os: ubuntu-24.04-arm, tag: manylinux_2_17_aarch64 }
          - { os: macos-15, tag: macosx_11_0_arm64 }
          - { os: windows-2025, tag: win_amd64 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Build
        run: |
          pip install build wheel
          python -m build
          python -m wheel tags --remove --platform-tag ${{ matrix.tag }} dist/*.whl
      - name: Check that its kernels load, and agree with the reference
        working-directory: dist
        run: |
          pip install ./*.whl
          gknn info --check | tee ../report.txt
          grep -E "^kernels +loaded" ../report.txt
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.tag }}
          path: |
            dist/*.whl
            ${{ matrix.os == 'ubuntu-24.04' && 'dist/*.tar.gz' || '' }}

  release:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
