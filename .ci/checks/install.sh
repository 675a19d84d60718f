# The built wheel and a git URL each install a command that runs the demo outside the checkout.
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
checkout=$PWD
"python$(cat .python-version)" -m venv "$temporary_directory/venv"
"$temporary_directory/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$temporary_directory" .
cd "$temporary_directory"
for source in "$temporary_directory"/outcomegate-*.whl "git+file://$checkout"; do
  venv/bin/pip uninstall --quiet --yes outcomegate
  venv/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$source"
  venv/bin/outcomegate demo > table
  grep -E 'fast-v2 +0.902 \(5/5\) +15/16 +4/5 +\$0.38 +\$0.63 +1/5 +1 +fail' table
done
