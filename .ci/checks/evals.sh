# The slower evaluation runs: the example suite, a shared store, tokens and late spans.
make .venv/test
.venv/bin/pytest -m integration tests/app/evals
