"""The state of a process that has a store open: its workspace, policy, access control and server info."""
