# Copy to .github/workflows/, with ci/*.sh. Set the repository variable HIP_REGRESS_SOURCE (see install.sh).
# It needs no GPU: the real ROCm libraries run on the virtual one.
name: hip-regress

on: pull_request

permissions:
  contents: read

jobs:
  virtual-gpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      HIP_REGRESS_RUNTIME: 6.3.3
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
      - name: Run the reproducers
        # Require what your workload needs. Add your own reproducers with --cases DIR.
        run: hip-regress run --device virtual -n 2 --require IPC-001 --out hip-regress-results
      - name: Report
        if: ${{ !cancelled() && hashFiles('hip-regress-results/results.json') != '' }}
        run: hip-regress report hip-regress-results
      - name: Summary
        if: ${{ !cancelled() }}
        run: if [ -f hip-regress-results/summary.md ]; then cat hip-regress-results/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: hip-regress-results
          path: hip-regress-results
