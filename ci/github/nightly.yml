# Copy to .github/workflows/, with ci/*.sh. Set the repository variable HIP_REGRESS_SOURCE (see install.sh).
name: hip-regress nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: hip-regress-nightly

jobs:
  nightly:
    # Add the label of one runner that has an AMD GPU. The nights are kept on its disk.
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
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
      - name: Run the night
        # Once you have a baseline, add: --baseline ci/baseline.toml
        run: ci/nightly.sh "$HOME/hip-regress-nights"
      - name: Collect it
        if: ${{ !cancelled() }}
        run: cp -rL "$HOME/hip-regress-nights/latest" hip-regress-night
      - name: Summary
        if: ${{ !cancelled() }}
        run: if [ -f hip-regress-night/summary.md ]; then cat hip-regress-night/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: hip-regress-night
          path: hip-regress-night
