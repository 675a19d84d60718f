skill: changelog
positives:
  - Write the release notes for 2.4.
  - Add this fix to the changelog.
negatives:
  - Why is the login page slow?
  - Change the log level to debug.
