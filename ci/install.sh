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
  git+* | *://*.whl) requirement="hip-regress[virtual] @ $source" ;;
  *://*) requirement="hip-regress[virtual] @ git+$source" ;;
  *) requirement="$(realpath -e -- "$source")[virtual]" ;;
esac
python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$requirement"
