name: Outcomegate
description: Runs an agent against a temporary receiver, and gates its trials, optionally compared with an earlier export.

inputs:
  run:
    description: The shell command that runs the agent and adds its evidence. The OTEL_* variables are set for it.
    required: true
  variant:
    description: The name of this version of the agent. It is passed to the command as VARIANT.
    default: ${{ github.head_ref && format('pr-{0}', github.event.number) || github.ref_name }}
  baseline-export:
    description: The directory or s3:// URI of the baseline's export. Without it, nothing is compared.
    default: ""
  baseline:
    description: The baseline's variant in that export.
    default: main
  config:
    description: The policy file. Without it, outcomegate.toml if there is one.
    default: ""

outputs:
  verdict:
    description: pass, fail or inconclusive. Empty if the command or the gate could not finish.
    value: ${{ steps.gate.outputs.verdict }}
  export:
    description: The directory of this run's export, for use as a later baseline.
    value: ${{ steps.gate.outputs.export }}
  reports:
    description: The directory that contains report.html, report.json, report.md and report.xml.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version-file: ${{ github.action_path }}/../../.python-version
        update-environment: false
    - name: Install Outcomegate from the action's checkout
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        checkout=$(cd "$GITHUB_ACTION_PATH/../.." && pwd)
        "$PYTHON" -m venv "$RUNNER_TEMP/outcomegate"
        "$RUNNER_TEMP/outcomegate/bin/pip" install --quiet --constraint "$checkout/constraints.txt" "$checkout"
    - name: Run the agent and gate it
      id: gate
      shell: bash
      env:
        AGENT_COMMAND: ${{ inputs.run }}
        VARIANT: ${{ inputs.variant }}
        BASELINE_EXPORT: ${{ inputs.baseline-export }}
        BASELINE: ${{ inputs.baseline }}
        POLICY: ${{ inputs.config }}
      run: bash "$GITHUB_ACTION_PATH/gate.sh"
