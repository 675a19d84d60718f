# Kills, a full disk, a memory limit and Rotel against real server processes; then backups, long rows, privacy rules and the fuzzers.
make .venv/test
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
.venv/bin/pip install --quiet atheris==3.1.0
# Rotel's executable links to libpython and has no build for this project's Python, so it uses Debian's.
version=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
dpkg --status "libpython$version" &> /dev/null || { apt-get update -qq && apt-get install -qq -y "libpython$version"; }
.venv/bin/pip install --quiet --no-deps --python-version "$version" --target "$temporary_directory" rotel==0.0.1a15
PATH="$PATH:$temporary_directory/rotel"

# The small disks are mounted in a separate mount namespace. Where that is not allowed, their tests are skipped.
unshare_prefix=(unshare --mount)
"${unshare_prefix[@]}" true || unshare_prefix=()
"${unshare_prefix[@]}" .venv/bin/pytest -m integration tests/endurance tests/app/cli/test_backup.py tests/app/retention/test_deletion.py \
  tests/app/test_long_rows.py tests/collector/redaction/test_privacy.py

for target in otlp_json attribute_values file_framing evidence; do
  .venv/bin/python -m tests.fuzz "$target" 3
done
