# Copy to .github/workflows/. Set the repository variable HIP_REGRESS_SOURCE to git+URL@COMMIT of hip-regress.
# It needs no GPU: the real ROCm libraries run on the virtual one.
name: Tests on ROCm

on:
  pull_request:
  # Code scanning compares a pull request's findings with those of its base branch.
  push:
    branches: [main]

permissions:
  contents: read
  security-events: write

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install hip-regress
        env:
          HIP_REGRESS_SOURCE: ${{ vars.HIP_REGRESS_SOURCE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install pytest "hip-regress[virtual] @ $HIP_REGRESS_SOURCE"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Name the cache
        id: cache
        run: |
          key=$(hip-regress runtimes --cache-key)
          echo "key=$key" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v6
        with:
          path: ~/.cache/hip-regress
          key: hip-regress-check-${{ steps.cache.outputs.key }}
      - name: Run the tests on each ROCm
        run: hip-regress check --runtime 6.4.3 7.2.4 --out hip-regress-check -- ./run-tests
      - name: Summary
        if: ${{ !cancelled() && hashFiles('hip-regress-check/summary.md') != '' }}
        run: cat hip-regress-check/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Show the findings on the pull request's lines
        if: ${{ !cancelled() && hashFiles('hip-regress-check/check.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: hip-regress-check/check.sarif
          category: hip-regress
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: hip-regress-check
          path: hip-regress-check
