#!/usr/bin/env bash
# Installs Debian's headless Chromium for the playground's tests, unless PATH has a Chromium.
# That needs root.
set -uo pipefail

command -v chromium-headless-shell chromium >/dev/null && exit 0

if ((EUID == 0)) && command -v apt-get >/dev/null; then
    echo "==> Installing chromium for the playground's tests"
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq --no-install-recommends chromium-headless-shell fonts-dejavu-core \
        >/dev/null && exit 0
fi
echo "There is no chromium on PATH, so the tests that need a browser will be skipped." \
    "On Debian: sudo apt-get install chromium-headless-shell" >&2
