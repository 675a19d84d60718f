"""The dependency graph of the SQL models, and the queries that it compiles to."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import duckdb

from outcomegate.analyzer.models.catalog import TRACE_MODELS, TRIAL_MODELS, VIEWS
from outcomegate.analyzer.models.generated import generate_trace_models, generate_trial_models
from outcomegate.analyzer.models.model import Model, find_table_names
from outcomegate.analyzer.models.rule_compiler import BatchProfile
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.config.analysis import AnalysisPolicy

_MODELS_WITH_LONG_ROWS = {"log_records"}
"""Materializing these would concatenate the rows that the store's padding keeps apart."""


class ModelGraph:
    """All models under one policy. A model uses another by selecting from its name."""

    def __init__(self, models: Mapping[str, Model], *, inlines_all: bool = False) -> None:
        """A query materializes each model that it uses more than once, unless `inlines_all` is set."""
        self.models = models
        self._inlines_all = inlines_all

    @classmethod
    def from_policy(cls, policy: AnalysisPolicy) -> ModelGraph:
        """Return the graph that derives everything from the raw tables."""
        generated = generate_trace_models(policy, None) | generate_trial_models(policy)
        return cls(TRACE_MODELS | TRIAL_MODELS | VIEWS | generated)

    def with_overrides(self, overrides: Mapping[str, Model | str]) -> ModelGraph:
        """Return a graph in which each of `overrides`, a model or a query, replaces or adds the model of its name."""
        models = {name: Model(model) if isinstance(model, str) else model for name, model in overrides.items()}
        return ModelGraph({**self.models, **models}, inlines_all=self._inlines_all)

    def prune_unused_rules(self, connection: duckdb.DuckDBPyConnection, policy: AnalysisPolicy) -> ModelGraph:
        """Return an equivalent graph without the dialect rules that cannot apply to `span_rows` and `log_rows`."""
        query = self.compile_query(read_sql(__package__, "batch_profile"))
        [(keys, scopes, has_events, has_logs)] = connection.execute(query).fetchall()
        profile = BatchProfile(frozenset(keys or ()), frozenset(scopes or ()), has_events, has_logs)
        return self.with_overrides(generate_trace_models(policy, profile))

    def build_query(self, name: str) -> str:
        """Return one self-contained query for the rows of the model `name`."""
        return self.prepend_models([name], f"select * from {name}")

    def compile_query(self, sql: str) -> str:
        """Return `sql` as a self-contained query that defines the models which it selects from."""
        return self.prepend_models(self.find_references(sql), f"from (\n{sql}\n)")

    def find_references(self, sql: str) -> list[str]:
        """Return the names of the models that `sql` selects from."""
        return [name for name in find_table_names(sql) if name in self.models]

    def list_inputs(self, name: str) -> list[str]:
        """Return the models that the model `name` selects from, once per reference."""
        return [source for source in self.models[name].inputs if source in self.models and source != name]

    def resolve_dependencies(self, names: Iterable[str]) -> list[str]:
        """Return `names` and all models that they depend on, each after its inputs."""
        ordered: dict[str, None] = {}

        def add_model(name: str) -> None:
            if name not in ordered:
                for source in self.list_inputs(name):
                    add_model(source)
                ordered[name] = None

        for name in names:
            add_model(name)
        return list(ordered)

    def prepend_models(self, names: Collection[str], query: str) -> str:
        """Return `query` behind a `with` clause that defines the models `names` and those that they depend on."""
        required = self.resolve_dependencies(names)
        use_counts = Counter([*names, *(source for name in required for source in self.list_inputs(name))])
        ctes = []
        for name in required:
            model = self.models[name]
            # A scan is cheaper to repeat than to copy.
            is_shared = use_counts[name] > 1 and (model.is_materialized or bool(self.list_inputs(name)))
            is_materialized = is_shared and not self._inlines_all and name not in _MODELS_WITH_LONG_ROWS
            ctes.append(f"{name} as {'' if is_materialized else 'not '}materialized (\n{model.sql}\n)")
        return f"with {', '.join(ctes)}\n{query}" if required else query
