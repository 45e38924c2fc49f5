# Shared by ./run and ./check: `install [EXTRA]` puts the locked versions into .venv, unless they are there already.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

install() {
    local extra=${1:-} python=${PYTHON:-python3} checksum
    local stamp=$venv/.installed-${extra:-core}
    checksum="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    [[ -e $stamp && $(<"$stamp") == "$checksum" ]] && return
    if [[ ! -x $venv/bin/uv ]]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            { echo "scenemem needs Python 3.11 or later: name one with PYTHON=python3.12" >&2; exit 1; }
        "$python" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --constraint "$root/constraints.txt" uv >&2
    fi
    echo "Installing scenemem${extra:+[$extra]} into $venv" >&2
    # Compiling speeds up a user's first command. The tests import too few of dev's 20,000 modules to gain from it.
    local compile_option=--compile-bytecode
    [[ $extra == dev ]] && compile_option=--no-compile-bytecode
    (cd "$root" && "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" "$compile_option" \
        --constraint constraints.txt --editable ".${extra:+[$extra]}")
    echo "$checksum" >"$stamp"
}
