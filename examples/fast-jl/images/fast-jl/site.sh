# Sourced by each build step. Two optional secrets adapt a build to its network, and leave no trace in the image:
#   --secret id=ca-bundle,src=FILE   the certificates to trust
#   --secret id=site,src=FILE        shell that exports mirrors, proxies and logins (UV_DEFAULT_INDEX, HTTPS_PROXY, ...)

# The base's own installer settings must not change what the lock says.
unset UV_CONSTRAINT UV_OVERRIDE UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_SYSTEM_PYTHON UV_TORCH_BACKEND
export PATH="/run/tools:$PATH" DEBIAN_FRONTEND=noninteractive
export UV_NO_CONFIG=1 UV_NO_CACHE=1 UV_NO_PROGRESS=1 PYC_INVALIDATION_MODE=CHECKED_HASH

use_index() { export UV_DEFAULT_INDEX="${TORCH_MIRROR:-$1}"; }

if [ -s /run/secrets/ca-bundle ]; then export SSL_CERT_FILE=/run/secrets/ca-bundle; fi
if [ -s /run/secrets/site ]; then . /run/secrets/site; fi
