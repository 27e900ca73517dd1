# shellcheck shell=bash

# Runs a command in private PID and network namespaces, so that no signal or connection can stray.
# The shell is PID 1 there, and reaps orphans.
in_sandbox() {
  local namespaces=(--pid --fork --kill-child --mount-proc --net)
  [ "$(id -u)" = 0 ] || namespaces+=(--map-root-user)
  # shellcheck disable=SC2016 # The inner shell expands it.
  env -u NEO_HARNESS_RUN -u NEO_HARNESS_LANE PATH="$PATH:/usr/sbin:/sbin" no_proxy='*' \
    unshare "${namespaces[@]}" sh -c 'ip link set lo up && "$@"; exit $?' init "$@"
}

# usage: install_wheel DIRECTORY WHEEL [PACKAGE...]
install_wheel() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}
