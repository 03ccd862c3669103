#!/usr/bin/env bash
# Usage: install-servers.sh VENV
# Puts redis-server and nginx into VENV/bin, unless PATH has them. It needs no root and starts no
# service.
set -uo pipefail

venv=$(cd "${1:?name the virtual environment}" && pwd) || exit 1

# Unpacks the package and the libraries that this machine lacks, with package lists of its own.
install_from_debian() (
    set -e
    mkdir -p "$prefix/lists/partial" "$prefix/cache"
    cd "$prefix"
    apt=(apt-get -qq -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix/cache")
    "${apt[@]}" update
    mapfile -t libraries < <("${apt[@]}" --simulate --no-install-recommends install "$@" |
        awk '/^Inst lib/ {print $2}')
    "${apt[@]}" download "$@" "${libraries[@]}"
    for package in *.deb; do dpkg-deb --extract "$package" .; done
    rm -r lists cache ./*.deb
    library_path=$(printf '%s:' "$prefix"/usr/lib/*-linux-*)$prefix/usr/lib
    executable=$(PATH=$prefix/usr/bin:$prefix/usr/sbin type -P "$program")
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
        "$library_path" "$executable" >"$launcher"
    chmod +x "$launcher"
)

install_from_conda_forge() (
    set -e
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        "$program"
    ln -s "$prefix/bin/$program" "$launcher"
)

# Usage: install_program PROGRAM DEBIAN_PACKAGE...
install_program() {
    local program=$1
    local prefix=$venv/$program launcher=$venv/bin/$program log=$venv/install-$program.log
    { command -v "$program" >/dev/null || [[ -x $launcher ]]; } && return
    echo "==> Fetching $program for the tests"
    for installer in install_from_debian install_from_conda_forge; do
        "$installer" "${@:2}" </dev/null >>"$log" 2>&1
        "$launcher" -v >>"$log" 2>&1 && return
        rm -rf "$prefix" "$launcher"
    done
    echo "Neither apt-get nor micromamba gave $program (see $log)," \
        "so the tests that need it will be skipped." >&2
}

install_program redis-server redis-server redis-tools
install_program nginx nginx
