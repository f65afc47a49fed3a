# Include this file from .gitlab-ci.yml, and copy ci/*.sh. Set the CI/CD variable HIP_REGRESS_SOURCE (see
# install.sh). Change the tag amd-gpu to that of your runner.

.hip-regress:
  before_script:
    - ci/install.sh "$CI_PROJECT_DIR/.hip-regress-venv"
    - export PATH="$CI_PROJECT_DIR/.hip-regress-venv/bin:$PATH"

# It needs no GPU: the real ROCm libraries run on the virtual one.
hip-regress-merge-request:
  extends: .hip-regress
  image: python:3.12-bookworm
  timeout: 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    HIP_REGRESS_RUNTIME: "6.3.3"
    HIP_REGRESS_CACHE: $CI_PROJECT_DIR/.hip-regress-cache
  cache:
    key: hip-regress-$HIP_REGRESS_RUNTIME
    paths: [.hip-regress-cache]
    when: always
  script:
    # GitLab restores a cache before any script runs. So it holds its own key, and is emptied if outdated.
    - key=$(hip-regress runtimes --cache-key)
    - if [ ! -d "$HIP_REGRESS_CACHE/$key" ]; then rm -rf "$CI_PROJECT_DIR/.hip-regress-cache"; fi
    - install -d -m 700 "$HIP_REGRESS_CACHE" "$HIP_REGRESS_CACHE/$key"
    # Require what your workload needs. Add your own reproducers with --cases DIR.
    - status=0
    - hip-regress run --device virtual -n 2 --require IPC-001 --out hip-regress-results || status=$?
    - if [ -f hip-regress-results/results.json ]; then hip-regress report hip-regress-results; fi
    - exit "$status"
  artifacts:
    when: always
    paths: [hip-regress-results]
    reports:
      junit: hip-regress-results/junit.xml

# The nights are kept on one runner's disk. With the Docker executor, make that folder a volume.
hip-regress-nightly:
  extends: .hip-regress
  tags: [amd-gpu]
  timeout: 2h
  resource_group: hip-regress-nightly
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    # Once you have a baseline, add: --baseline ci/baseline.toml
    - ci/nightly.sh "$HOME/hip-regress-nights"
  after_script:
    - cp -rL "$HOME/hip-regress-nights/latest" hip-regress-night
  artifacts:
    when: always
    expire_in: 30 days
    paths: [hip-regress-night]
    reports:
      junit: hip-regress-night/junit.xml

# It needs no GPU either. Each night has a new seed, which the log and findings.json give.
hip-regress-hunt:
  extends: .hip-regress
  image: python:3.12-bookworm
  timeout: 90m
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  cache:
    key: hip-regress-corpus
    paths: [hip-regress-corpus.json]
    when: always
  script:
    # Once a finding is among your own reproducers, --cases DIR makes it known.
    - hip-regress hunt --device virtual --runtime 7.2.4 --minutes 60 --corpus hip-regress-corpus.json --out hip-regress-findings
  artifacts:
    when: always
    expire_in: 30 days
    paths: [hip-regress-findings]

# Start a pipeline with ROCM_NEW set to the path of the ROCm to move to.
hip-regress-upgrade-gate:
  extends: .hip-regress
  tags: [amd-gpu]
  timeout: 2h
  rules:
    - if: $ROCM_NEW
  variables:
    ROCM_OLD: /opt/rocm
  script:
    - ci/upgrade-gate.sh hip-regress-gate "$ROCM_OLD" "$ROCM_NEW" --require IPC-001 --require VMM-001
  artifacts:
    when: always
    paths: [hip-regress-gate]
    reports:
      junit: hip-regress-gate/new/junit.xml
