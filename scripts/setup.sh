# shellcheck shell=bash
# Sourced by the other scripts. Each function installs what is missing if it can, and otherwise
# prints the one command that does. All messages go to standard error.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=${DRIFTLOOP_VENV:-$ROOT/.venv}

say() { echo "driftloop: $*" >&2; }

# install_system WHAT APT_PACKAGES DNF_PACKAGES BREW_PACKAGES
install_system() {
  local command sudo=
  [[ $(id -u) == 0 ]] || sudo="sudo "
  if command -v apt-get >/dev/null; then
    command="${sudo}apt-get update -qq && ${sudo}apt-get install -y -qq --no-install-recommends $2"
  elif command -v dnf >/dev/null; then
    command="${sudo}dnf install -y $3"
  elif command -v brew >/dev/null; then
    command="brew install $4" sudo=
  else
    say "$1 is missing. Install it with your package manager, and run this again."
    return 1
  fi
  if [[ -z $sudo ]] || sudo -n true 2>/dev/null; then
    say "installing $1"
    DEBIAN_FRONTEND=noninteractive bash -c "$command" >&2 && return
  fi
  say "$1 is missing. Install it with this command, and run this again:"
  echo "  $command" >&2
  return 1
}

has_java_17() {
  local version
  version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1) || return 1
  [[ $version =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

# Apache Kafka runs from its jars, which Maven fetches unless KAFKA_HOME has them.
need_java() {
  has_java_17 && { [[ -n ${KAFKA_HOME:-} ]] || command -v mvn >/dev/null; } && return
  install_system "Java 17 with Maven" "default-jre-headless maven" "java-21-openjdk-headless maven" "openjdk maven"
}

need_chromium() {
  command -v chromium >/dev/null || command -v chromium-browser >/dev/null && return
  install_system Chromium chromium chromium "--cask chromium"
}

find_python() {
  local candidate
  for candidate in ${PYTHON:-} python3 python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  return 1
}

# need_package [EXTRA]: installs driftloop in $VENV, unless that is up to date, and puts it on PATH.
need_package() {
  local stamp=$VENV/installed${1:+-$1} wanted python
  wanted=$(cat "$ROOT/pyproject.toml" "$ROOT/constraints.txt" <(echo "$ROOT") | cksum)
  if [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]]; then
    find_python >/dev/null || install_system "Python 3.11 or later" "python3 python3-venv" python3.12 python
    python=$(find_python) || { say "set PYTHON to a Python 3.11 or later."; return 1; }
    say "installing the Python packages in $VENV"
    "$python" -m venv "$VENV" >&2
    "$VENV/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check \
      --constraint "$ROOT/constraints.txt" --editable "$ROOT${1:+[$1]}" >&2
    echo "$wanted" >"$stamp"
  fi
  export PATH=$VENV/bin:$PATH
}
