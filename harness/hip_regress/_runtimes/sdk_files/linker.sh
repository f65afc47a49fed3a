#!/bin/sh
# The release's libraries run on a newer glibc and libstdc++ than the linker sees. It would take what they need
# of those, such as __isoc23_strtol, for missing.
name=${0##*/}
set -f
IFS=:
for folder in $COMPILER_PATH $PATH; do
    case $folder in */hip-regress-linkers | */hip-regress-linkers/) continue ;; esac
    [ ! -x "$folder/$name" ] || exec "$folder/$name" --allow-shlib-undefined "$@"
done
echo "hip-regress: there is no $name on PATH; install binutils" >&2
exit 127
