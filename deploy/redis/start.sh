#!/bin/sh
# Starts the server in the current folder, with passwords from the environment. Arguments override redis.conf.
set -eu

here=$(dirname "$0")
server=$(command -v redis-server || command -v valkey-server) || {
    echo "Found neither redis-server nor valkey-server on PATH. Install one of them." >&2
    exit 1
}

# The passwords go into URLs, where other characters would need escaping.
hash_of() {
    password=$(printenv "$1") || password=
    case $password in *[!A-Za-z0-9_-]*) password= ;; esac
    if [ ${#password} -lt 16 ]; then
        echo "Set $1 to 16 or more letters, digits, dashes or underscores. deploy/make-env.sh makes one." >&2
        exit 1
    fi
    printf %s "$password" | sha256sum | cut -d ' ' -f 1
}
agent=$(hash_of REDIS_AGENT_PASSWORD)
worker=$(hash_of REDIS_WORKER_PASSWORD)
operator=$(hash_of REDIS_OPERATOR_PASSWORD)

# An ACL file takes neither variables nor comments. Nobody can sign in as `default`, but it keeps its rights:
# the server loads its append-only file as that user, and without them Redis 7.0 skips all that scripts wrote.
umask 077
sed -e "/^user agent /s/\$/ #$agent/" -e "/^user worker /s/\$/ #$worker/" -e "/^user operator /s/\$/ #$operator/" \
    "$here/users.acl" >running.acl

exec "$server" "$here/redis.conf" --aclfile "$PWD/running.acl" "$@"
