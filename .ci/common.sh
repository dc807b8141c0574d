# What the scripts beside this file share.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# Unless directory $1 has the program $2, installs the other arguments there from conda-forge.
install_conda() {
  local prefix program=$2
  prefix=$(realpath -m "$1")
  shift 2
  [ -x "$prefix/bin/$program" ] && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $*" >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# Puts the toolchain in directory $1 on the path. If there is none, installs the other arguments there.
use_conda_rust() {
  install_conda "$1" cargo "${@:2}"
  PATH="$(realpath "$1")/bin:$PATH"
}
