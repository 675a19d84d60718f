apiVersion: v2
name: outcomegate
description: Cost per verified outcome and a release gate for AI agents, from OpenTelemetry data
type: application
version: 0.2.0
appVersion: 0.2.0
