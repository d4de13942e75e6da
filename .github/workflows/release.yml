name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  draft:
    runs-on: ubuntu-24.04
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}

  build:
    needs: draft
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --release --locked
      - name: Pack and upload
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          name="clawcrew-$GITHUB_REF_NAME-linux-$(uname -m)"
          mkdir -p "$name/completions"
          cp target/release/clawcrew README.md LICENSE packaging/clawcrew.service "$name"
          for shell in bash zsh fish; do "$name/clawcrew" completions "$shell" > "$name/completions/clawcrew.$shell"; done
          tar czf "$name.tar.gz" "$name"
          sha256sum "$name.tar.gz" > "$name.tar.gz.sha256"
          gh release upload "$GITHUB_REF_NAME" "$name.tar.gz" "$name.tar.gz.sha256"
