# The SQL verifier against a real PostgreSQL, which the tests start and stop themselves; and the slower tests of verifiers.
make .venv/test
.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[postgres]'
if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' > /dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends postgresql
fi
programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
PATH="$programs:$PATH" .venv/bin/pytest -m integration tests/app/test_client.py tests/app/verification
