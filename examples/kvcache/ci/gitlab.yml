# Include this file from .gitlab-ci.yml. Set the CI/CD variable HIP_REGRESS_SOURCE to git+URL@COMMIT of hip-regress.
# It needs no GPU: the real ROCm libraries run on the virtual one.
tests-on-rocm:
  image: python:3.12-bookworm
  timeout: 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    HIP_REGRESS_CACHE: $CI_PROJECT_DIR/.hip-regress-cache
  cache:
    key: hip-regress-check
    paths: [.hip-regress-cache]
    when: always
  before_script:
    - pip install cmake pytest "hip-regress[virtual] @ $HIP_REGRESS_SOURCE"
    # GitLab restores a cache before any script runs. So it holds its own key, and is emptied if outdated.
    - key=$(hip-regress runtimes --cache-key)
    - if [ ! -d "$HIP_REGRESS_CACHE/$key" ]; then rm -rf "$CI_PROJECT_DIR/.hip-regress-cache"; fi
    - install -d -m 700 "$HIP_REGRESS_CACHE" "$HIP_REGRESS_CACHE/$key"
  script:
    - hip-regress check --runtime 6.4.3 7.2.4 --out hip-regress-check -- ./run-tests
  artifacts:
    when: always
    paths: [hip-regress-check]
    reports:
      junit: hip-regress-check/junit.xml
