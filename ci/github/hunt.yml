# Copy to .github/workflows/, with ci/*.sh. Set the repository variable HIP_REGRESS_SOURCE (see install.sh).
# It needs no GPU: the real ROCm libraries run on the virtual one.
name: hip-regress hunt

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  hunt:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      HIP_REGRESS_RUNTIME: 7.2.4
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install hip-regress
        env:
          HIP_REGRESS_SOURCE: ${{ vars.HIP_REGRESS_SOURCE }}
        run: |
          ci/install.sh "$RUNNER_TEMP/hip-regress"
          echo "$RUNNER_TEMP/hip-regress/bin" >> "$GITHUB_PATH"
      - name: Name the cache
        id: cache
        run: |
          key=$(hip-regress runtimes --cache-key)
          echo "key=$key" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v6
        with:
          path: ~/.cache/hip-regress
          key: hip-regress-${{ env.HIP_REGRESS_RUNTIME }}-${{ steps.cache.outputs.key }}
      # The corpus serves any release. A cache cannot be changed, so each night saves a new one.
      - uses: actions/cache/restore@v6
        with:
          path: hip-regress-corpus.json
          key: hip-regress-corpus-${{ github.run_id }}
          restore-keys: hip-regress-corpus-
      - name: Hunt
        # Each night has a new seed. Once a finding is among your own reproducers, --cases DIR makes it known.
        run: hip-regress hunt --device virtual --minutes 60 --corpus hip-regress-corpus.json --out hip-regress-findings
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: hip-regress-corpus.json
          key: hip-regress-corpus-${{ github.run_id }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: hip-regress-findings
          path: hip-regress-findings
