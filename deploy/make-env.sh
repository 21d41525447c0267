#!/bin/sh
# Writes a new set of secrets to a file that only its owner can read. The default is .env beside this script.
set -eu

target=${1:-$(dirname "$0")/.env}
if [ -e "$target" ]; then
    echo "$target exists, and its secrets may be in use. Delete it first if you want new ones." >&2
    exit 1
fi

umask 077
for name in REDIS_AGENT_PASSWORD REDIS_WORKER_PASSWORD REDIS_OPERATOR_PASSWORD TWICESHY_ADMIN_TOKEN; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >"$target"
echo "Wrote $target."
