"""The built-in dialects: mappings from each emitter's telemetry to normalized fields."""

from outcomegate.semconv.dialects import coding_agents, conventions, frameworks, instrumentations

DIALECTS = (*conventions.DIALECTS, *instrumentations.DIALECTS, *frameworks.DIALECTS, *coding_agents.DIALECTS)
