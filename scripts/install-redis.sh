#!/bin/sh
# Installs a Redis server if none is on PATH. conda-forge comes first: it needs no root and starts no service.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }
say() { echo "$*" >&2; }

if has redis-server || has valkey-server; then exit 0; fi
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"

for conda in micromamba mamba conda; do
    has "$conda" || continue
    say "Installing redis-server from conda-forge into $tools"
    "$conda" create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge redis-server >&2 && exit 0
done

if has apt-get; then
    sudo=""
    [ "$(id -u)" -eq 0 ] || sudo=sudo
    say "Installing the package redis-server with ${sudo:+sudo }apt-get"
    $sudo apt-get update -qq >&2 && $sudo apt-get install -y -qq redis-server >&2 && exit 0
fi

if has brew; then
    say "Installing redis with Homebrew"
    brew install redis >&2 && exit 0
fi

say "Could not install a Redis server. Put redis-server (7.0 or later) or valkey-server on PATH."
exit 1
