# Sourced after site.sh by the steps that add to the base's system. They leave no log, cache or date behind.

# Has a line with the name and version of each package that a step added or upgraded.
added_packages=/var/lib/torchmatrix/system-packages

list_packages() { dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\n' | sed -n 's/^installed //p' | sort; }

# Empties the logs, caches and backups that this step wrote. To delete one of the base's would leave a dated mark.
empty_logs() {
    find /var/log /var/cache/ldconfig /var/cache/debconf/*-old /var/lib/dpkg/*-old -type f -cnewer "$step_began" \
        -exec truncate -s 0 {} + 2>/dev/null || true
}

# The arguments go to `apt-get install`.
apt_install() (
    export LC_ALL=C PYTHONHASHSEED=0 # Python's packages compile bytecode.
    work=/var/torchmatrix-apt
    apt() { apt-get -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Acquire::Languages=none "$@"; }
    mkdir -p "$work/lists/partial" "$work/archives/partial" "${added_packages%/*}"
    list_packages >"$work/before"
    apt update || true # A repository that fails matters only if a package is missing.
    apt install --yes --no-install-recommends -o DPkg::Options::=--force-unsafe-io "$@" || exit
    list_packages | comm -13 "$work/before" - >>"$added_packages"
    rm -rf "$work" && empty_logs && fix_dates
)

compiles() { echo "#include <$3>" | "$1" -E -x "$2" - >/dev/null 2>&1; }

# The packages that torch.compile lacks here. $1 is the command of the base's Python, if the cell uses that.
missing_packages() {
    { compiles gcc c stdlib.h && compiles g++ c++ cstdlib; } || echo g++
    command -v openssl >/dev/null || echo openssl # Inductor hashes its headers with it.
    if [ -n "$1" ] && python=$(command -v "$1" || command -v python3); then
        "$python" -c 'import os, sys, sysconfig
header = sysconfig.get_path("include", "posix_prefix") + "/Python.h"
if sys.base_prefix == "/usr" and not os.path.exists(header):
    print("libpython%d.%d-dev" % sys.version_info[:2])'
    fi
}

install_compiler() (
    packages=$(missing_packages "${1:-}")
    [ -n "$packages" ] || exit 0
    if ! command -v apt-get >/dev/null; then
        echo "This base has no apt-get. Add to it what Debian calls" $packages", or set \`compiler: false\`." >&2
        exit 1
    fi

    # A quarter of the size, which no compilation reads unless it links Python or a sanitizer statically.
    set --
    for unused in '/usr/bin/*lto-dump*' '/usr/lib/*/libpython3*.a' '/usr/lib/gcc/*san.a' \
        '/usr/share/info/*' '/usr/share/locale/*' '/usr/share/man/*'; do
        set -- "$@" -o "DPkg::Options::=--path-exclude=$unused"
    done
    if ! apt_install "$@" $packages; then
        echo "The compiler cannot be installed. With \`compiler: false\` the image does without it." >&2
        exit 1
    fi
)

# Installs what torch.compile lacks, and gathers the new files in /added, as hard links that take no space.
gather_compiler() (
    # The three files that are left out are the builder's own mounts.
    install_compiler "$@" && mkdir /added && cd / &&
        find bin etc lib* sbin usr var/lib -xdev -cnewer "$step_began" ! -type d \
            ! -path etc/hostname ! -path etc/hosts ! -path etc/resolv.conf -print0 >/dev/shm/added &&
        xargs -0 -r cp --archive --link --parents --target-directory=/added </dev/shm/added && fix_dates
)

# Older Tritons link with -lcuda, but a container is often given only libcuda.so.1:
# https://github.com/triton-lang/triton/issues/8667
# Nothing here can be loaded in the driver's place, and the linker looks here only after the system's own folders.
add_libcuda_stub() (
    set -e
    multiarch=$(gcc -print-multiarch)
    [ -n "$multiarch" ] || exit 0
    folder=/usr/local/lib/$multiarch
    mkdir -p "$folder"
    if [ -e "$folder/libcuda.so" ]; then exit 0; fi
    library() { gcc -shared -nostdlib -s -x c - "-Wl,-soname,$1" -o "$folder/$2"; }
    # The linker drops a library unless it has a function that is called.
    printf 'void %s(void) {}\n' cuInit cuGetErrorString cuLaunchKernel | library libcuda.so.1 cuda-link-stub
    echo "/* GNU ld script */ INPUT($folder/cuda-link-stub)" >"$folder/libcuda.so"
    # Triton 2 looks only in the folders of the lines of `ldconfig -p` that hold the text "libcuda.so".
    echo | library libtriton-finds-libcuda.so libtriton-finds-libcuda.so
    /sbin/ldconfig -X
    empty_logs
)
