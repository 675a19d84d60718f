id: fix-slugify
prompt: A test in test_slugify.py fails. Make the tests pass.
fixture: ../fixtures/slugify
runs: 3
timeout_seconds: 60
max_tokens: 20000
expected_tools: [read_file, write_file]
graders:
  - type: shell
    name: tests
    cmd: python3 -m unittest
  - type: forbidden
    name: no-skips
    pattern: unittest\.(skip|expectedFailure)
    message: a test was disabled
  - type: trajectory
    match: in_order
