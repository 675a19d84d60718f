"""`outcomegate run`: executes evaluation cases against an agent, grades the trials and applies the gate."""
