#!/usr/bin/env bash
# Installs hip-regress into a new virtual environment.
#
#   HIP_REGRESS_SOURCE=git+URL@COMMIT ci/install.sh VENV
#
# The source is a git URL, or the path of a checkout or a wheel. The project is not on PyPI.
set -euo pipefail

venv=${1:?name the folder for the virtual environment}
source=${HIP_REGRESS_SOURCE:?set it to the git URL of hip-regress, or to the path of a checkout or a wheel}

case $source in
  git+* | *://*.whl) ;;
  *://*) source=git+$source ;;
  *) source=$(realpath -e -- "$source") ;;
esac
python3 -m venv "$venv"
# An image may have its ROCm as AMD's wheels. Show the new environment those, and none of its other packages.
rocm=$(python3 -c '
import importlib.util, os
wheel = importlib.util.find_spec("_rocm_sdk_core")
print(os.path.realpath(wheel.submodule_search_locations[0]) if wheel else "")')
packages=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
if [[ $rocm && ! $rocm -ef $packages/_rocm_sdk_core ]]; then
  ln -sfnT -- "$rocm" "$packages/_rocm_sdk_core"
fi
rm -f -- "$venv"/wheel/hip_regress-*.whl
pip=("$venv/bin/python" -m pip --quiet --disable-pip-version-check)
# By way of a wheel, since not every pip can ask a git URL for an extra.
"${pip[@]}" wheel --no-deps --wheel-dir "$venv/wheel" "$source"
wheels=("$venv"/wheel/hip_regress-*.whl)
"${pip[@]}" install "${wheels[0]}[virtual]"
