# Copy to .github/workflows/, with ci/*.sh. Set the repository variable HIP_REGRESS_SOURCE (see install.sh).
name: hip-regress upgrade gate

on:
  workflow_dispatch:
    inputs:
      old:
        description: The ROCm in use, as a path on the runner or a pinned release
        default: /opt/rocm
        required: true
      new:
        description: The ROCm to move to
        required: true
      require:
        description: IDs or groups that must behave correctly, with spaces between them
        default: IPC-001 VMM-001 POOL-001

permissions:
  contents: read

jobs:
  gate:
    # Add the label of your runners that have an AMD GPU.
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
      - name: Compare the stacks
        shell: bash
        env:
          OLD: ${{ inputs.old }}
          NEW: ${{ inputs.new }}
          REQUIRE: ${{ inputs.require }}
        run: |
          read -ra required <<< "$REQUIRE"
          ci/upgrade-gate.sh hip-regress-gate "$OLD" "$NEW" "${required[@]/#/--require=}"
      - name: Summary
        if: ${{ !cancelled() }}
        run: if [ -f hip-regress-gate/new/summary.md ]; then cat hip-regress-gate/new/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: hip-regress-gate
          path: hip-regress-gate
