#!/bin/sh
# Stands for one of the compilers, which hipcc.py installs on first use.
# Python would search the working folder for modules, and that is the user's.
exec "${HIP_REGRESS_PYTHON:?this compiler works only under hip-regress exec, check or diagnose}" \
    -c 'import sys; sys.path[:] = filter(None, sys.path); from hip_regress._runtimes import hipcc; hipcc.main()' \
    "${0##*/}" "$@"
