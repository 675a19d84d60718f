# Copy to .github/workflows/agent-gate.yml, and replace OWNER/outcomegate@REF and the command under `run`.
# A push to main uploads its export, and a pull request is compared with the latest one.
name: agent-gate

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  actions: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6 # For the agent. The action installs a separate Python.
        with:
          python-version: "3.15"

      - name: Fetch main's export
        id: baseline
        if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh run list --workflow agent-gate.yml --branch main --event push --status completed --limit 1 \
            --json databaseId --jq '.[].databaseId')
          gh run download "${run:?this workflow has not yet run on main}" \
            --name outcomegate-export --dir "$RUNNER_TEMP/baseline"
          echo "directory=$RUNNER_TEMP/baseline" >> "$GITHUB_OUTPUT"

      - id: gate
        uses: OWNER/outcomegate/deploy/github-action@REF
        with:
          run: ./evaluate-agent.sh
          baseline-export: ${{ steps.baseline.outputs.directory }}

      - if: ${{ !cancelled() && github.event_name == 'push' && steps.gate.outputs.export }}
        uses: actions/upload-artifact@v4
        with:
          name: outcomegate-export
          path: ${{ steps.gate.outputs.export }}
      - if: ${{ !cancelled() && steps.gate.outputs.reports }}
        uses: actions/upload-artifact@v4
        with:
          name: outcomegate-reports
          path: ${{ steps.gate.outputs.reports }}
