# A version tag builds and checks every package, and drafts a release for a maintainer to publish.
name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  dist:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # cargo cannot install from a shallow clone
      - name: Allow the user namespace that the empty root needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/setup
      - run: scripts/dist
      - name: Check that the tag names this version
        run: test "$(target/dist/neo-harness --version)" = "neo-harness ${GITHUB_REF_NAME#v}"
      - run: scripts/check-dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*.*

  draft:
    needs: [test, dist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --verify-tag ./*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
