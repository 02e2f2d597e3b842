# Sourced by each build step. Two optional secrets adapt a build to its network, and leave no trace in the image:
#   --secret id=ca-bundle,src=FILE   the certificates to trust
#   --secret id=site,src=FILE        shell that exports mirrors, proxies and logins (UV_DEFAULT_INDEX, HTTPS_PROXY, ...)

# The base's own installer settings must not change what the lock says.
export BASE_UV_CONSTRAINT="${UV_CONSTRAINT:-}"
unset UV_CONSTRAINT UV_OVERRIDE UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_SYSTEM_PYTHON UV_TORCH_BACKEND
unset UV_COMPILE_BYTECODE UV_INSECURE_HOST UV_NO_VERIFY_HASHES
export PATH="/run/tools:$PATH" DEBIAN_FRONTEND=noninteractive
export UV_NO_CONFIG=1 UV_NO_CACHE=1 UV_NO_PROGRESS=1 UV_NO_INSTALLER_METADATA=1 PYTHONDONTWRITEBYTECODE=1

step_began=/dev/shm/step-began
begin_step() { touch "$step_began" && sleep 0.02; } # File times move in ticks.
begin_step

use_index() { export UV_DEFAULT_INDEX="${TORCH_MIRROR:-$1}"; }

# Compiles this step's modules with the Python given. Bytecode depends on what a process compiled before, so each
# process gets a fixed share. Packages' own tests are left out, since no program imports them.
compile_bytecode() {
    find / -xdev -name tests -prune -o -name '*.py' -type f -cnewer "$step_began" -print0 | LC_ALL=C sort -z |
        (cd / && PYTHONHASHSEED=0 xargs -0 -r -n 250 -P "$(nproc)" \
            "$1" -S -m compileall -qq -f --invalidation-mode checked-hash) || true # Some packages ship broken modules.
}

# Lets any user install into the venv. Done later, it would take a layer that repeats every folder.
share_venv() {
    [ ! -d /opt/venv ] || find /opt/venv -type d -cnewer "$step_began" -exec chmod a+w {} +
}

# Gives what this step wrote one fixed date, so that the same files make the same layer.
fix_dates() {
    find / -xdev -newer "$step_began" ! -path /dev -exec touch -h -d @946684800 {} + 2>/dev/null || true
    touch -d @946684800 /etc /run # The builder makes its mount points in these.
}

# Installs into the Python given; the other arguments go to uv.
install_into() {
    python=$(command -v "$1") && shift &&
        uv pip install --python "$python" --break-system-packages --no-deps "$@" &&
        compile_bytecode "$python" && share_venv && fix_dates
}

if [ -s /run/secrets/ca-bundle ]; then export SSL_CERT_FILE=/run/secrets/ca-bundle; fi
if [ -s /run/secrets/site ]; then . /run/secrets/site; fi
