"""Redacts private text from telemetry and evidence before it is stored."""
