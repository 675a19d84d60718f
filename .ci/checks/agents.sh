# Real agents and the JavaScript exporters against a live server, in a network namespace with only loopback.
make .venv/test
command -v ip >/dev/null || { apt-get update -qq && apt-get install -qq -y iproute2; }
.venv/bin/python -m venv .venv-agents
.venv-agents/bin/pip install --quiet --requirement tests/real_agents/requirements.txt
npm install --silent --no-package-lock --ignore-scripts --prefix tests/real_agents
unshare --net sh -c 'ip link set lo up && .venv/bin/pytest -m integration tests/real_agents'
