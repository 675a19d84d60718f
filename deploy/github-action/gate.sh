#!/usr/bin/env bash
# The action's second step. It exits with the gate's status, or with 2 if the agent's command fails.
set -euo pipefail

exit_with_error() {
  echo "::error::$1"
  exit 2
}

venv_bin=$RUNNER_TEMP/outcomegate/bin
run_directory=$(mktemp -d "$RUNNER_TEMP/outcomegate-run.XXXXXX")
# Add only the outcomegate command to PATH, so that the agent's Python is unchanged.
mkdir "$run_directory/bin" "$run_directory/reports"
ln -s "$venv_bin/outcomegate" "$run_directory/bin"
export PATH=$run_directory/bin:$PATH OUTCOMEGATE_DB=$run_directory/outcomegate.duckdb
unset OUTCOMEGATE_URL OTEL_EXPORTER_OTLP_{TRACES,LOGS,METRICS}_{ENDPOINT,PROTOCOL}
[[ -n $POLICY || ! -f outcomegate.toml ]] || POLICY=outcomegate.toml
if [[ -n $POLICY ]]; then
  [[ -f $POLICY ]] || exit_with_error "there is no policy file $POLICY"
  export OUTCOMEGATE_CONFIG=$POLICY
  [[ $POLICY == /* ]] || OUTCOMEGATE_CONFIG=$PWD/$POLICY
fi

selection=(--from "$run_directory/export" --variant "$VARIANT")
if [[ -n $BASELINE_EXPORT ]]; then
  [[ $VARIANT != "$BASELINE" ]] || exit_with_error "the variant and the baseline are both named $VARIANT"
  selection+=(--from "$BASELINE_EXPORT" --baseline "$BASELINE")
fi

outcomegate serve --grpc-port 0 --http-port 0 2>"$run_directory/server.log" &
server_pid=$!
trap 'kill "$server_pid" 2>/dev/null || true; wait "$server_pid" || true' EXIT
until endpoint=$(grep -so 'OTEL_EXPORTER_OTLP_ENDPOINT=.*' "$run_directory/server.log"); do
  kill -0 "$server_pid" 2>/dev/null || exit_with_error "the receiver did not start: $(<"$run_directory/server.log")"
  sleep 0.2
done

encoded_variant=$("$venv_bin/python" -c 'import sys, urllib.parse; print(urllib.parse.quote(sys.argv[1]))' "$VARIANT")
env "$endpoint" OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf \
  OTEL_RESOURCE_ATTRIBUTES="${OTEL_RESOURCE_ATTRIBUTES:+$OTEL_RESOURCE_ATTRIBUTES,}outcomegate.variant=$encoded_variant" \
  bash -eo pipefail -c "$AGENT_COMMAND" || exit_with_error "the command exited with status $?, so its trials may be incomplete"
kill -0 "$server_pid" 2>/dev/null || exit_with_error "the receiver stopped during the run: $(<"$run_directory/server.log")"

verifier_count=$("$venv_bin/python" -I -c \
  'from outcomegate.app.backends.connect import Target; print(len(Target().policy.verifiers))') ||
  exit_with_error "the policy could not be loaded"
if ((verifier_count > 0)); then
  outcomegate verify
fi
outcomegate export "$run_directory/export"
printf '%s\n' "export=$run_directory/export" "reports=$run_directory/reports" >>"$GITHUB_OUTPUT"

verdicts=([0]=pass [1]=fail [3]=inconclusive)
for report in json:json html:html junit:xml markdown:md; do
  file=$run_directory/reports/report.${report#*:} status=0
  outcomegate gate "${selection[@]}" --format "${report%:*}" --output "$file" || status=$?
  [[ -n ${verdicts[status]:-} && -s $file ]] || exit_with_error "the gate could not be computed"
done
cat "$run_directory/reports/report.md" >>"$GITHUB_STEP_SUMMARY"
echo "verdict=${verdicts[status]}" >>"$GITHUB_OUTPUT"
echo "The gate's verdict is ${verdicts[status]}. The job summary has the report."
exit "$status"
