# What the scripts beside this file share.

install_packages() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# Puts the toolchain in directory $1 on the path. If there is none, installs the other arguments there.
use_conda_rust() {
  local prefix
  prefix=$(realpath -m "$1")
  shift
  if [ ! -x "$prefix/bin/cargo" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "Neither rustup nor micromamba could install $*" >&2
      exit 1
    fi
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
  fi
  export PATH="$prefix/bin:$PATH"
}
