# A two-node Ray cluster and SeaweedFS's S3 server, in a network namespace that has only loopback.
make .venv/test
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[ray]'
command -v ip > /dev/null || { apt-get update -qq && apt-get install -qq -y iproute2; }
command -v weed > /dev/null || micromamba create --quiet --yes --prefix "$temporary_directory/seaweedfs" --channel conda-forge seaweedfs

PATH="$PATH:$temporary_directory/seaweedfs/bin" unshare --net sh -c \
  'ip link set lo up && exec .venv/bin/pytest -m integration tests/app/exports tests/app/distributed'
