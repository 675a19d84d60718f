"""The metrics of evaluation runs: trajectories, skill triggers, judge calibration, usage and the run's report."""
