# shellcheck shell=sh
exec fixture api "$@"
