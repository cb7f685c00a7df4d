# shellcheck shell=bash
# Shared by the scripts that must work on a fresh machine. Source it from the checkout.

# Takes words of the form PROGRAM=PACKAGE or /FILE=PACKAGE, and installs Debian's
# package for each one that is missing. Fails if it cannot.
install_missing() {
    local need packages=() sudo=()
    for need; do
        [ -e "${need%=*}" ] || command -v "${need%=*}" > /dev/null || packages+=("${need#*=}")
    done
    [ ${#packages[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    echo "installing ${packages[*]}" >&2
    command -v apt-get > /dev/null && command -v "${sudo[0]:-env}" > /dev/null &&
        "${sudo[@]}" apt-get -qq update >&2 &&
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get -qq install -y --no-install-recommends "${packages[@]}" > /dev/null
}

# Puts cargo on PATH, installing Rust for this user if there is none.
ensure_rust() {
    install_missing cc=gcc /usr/include/stdio.h=libc6-dev ||
        { echo "error: a C compiler is needed: install gcc" >&2 && return 1; }
    command -v cargo > /dev/null && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    command -v cargo > /dev/null && return
    install_missing curl=curl /etc/ssl/certs/ca-certificates.crt=ca-certificates
    echo "installing Rust with rustup" >&2
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
}

# Puts pinned versions of pnpm and uv first on PATH, from npm and PyPI. Each is a single
# native program, which a test can copy to where another user can run it.
ensure_package_managers() {
    local pnpm=12.30.1 uv=0.13.15 tools
    tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/pnpm-$pnpm-uv-$uv")
    if [ ! -d "$tools/bin" ]; then
        echo "installing pnpm $pnpm and uv $uv" >&2
        rm -rf "$tools" && mkdir -p "$tools/download/bin" &&
            npm install --silent --prefix "$tools/download" --ignore-scripts "pnpm@$pnpm" &&
            python3 -m venv "$tools/download/venv" &&
            "$tools/download/venv/bin/pip" install --quiet --disable-pip-version-check "uv==$uv" &&
            cp "$tools/download/venv/bin/uv" "$tools/download/bin" &&
            cp "$tools/download/node_modules/@pnpm/exe.linux-$(node -p process.arch)/pnpm" \
                "$tools/download/bin" &&
            mv "$tools/download/bin" "$tools/bin" && rm -rf "$tools/download" || return 1
    fi
    PATH=$tools/bin:$PATH
}

# The tests often wait, for a disk or a timeout, so more run at once than there are cores.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) + 2))}
PATH=$PATH:/usr/sbin:/sbin
ensure_rust
