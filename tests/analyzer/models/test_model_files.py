"""The headers of the SQL models, and the parsing of their dependencies."""

import pytest

from outcomegate.analyzer.cache.materializer import get_materializer
from outcomegate.analyzer.cache.stages import TRACE_TABLES, TRIAL_TABLES
from outcomegate.analyzer.models.catalog import TRACE_MODELS, TRIAL_MODELS
from outcomegate.analyzer.models.generated import generate_trace_models, generate_trial_models
from outcomegate.analyzer.models.model import build_empty_model, find_table_names
from outcomegate.core.config.analysis import AnalysisPolicy

MODELS = TRACE_MODELS | TRIAL_MODELS


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM Trials", {"trials"}),
        ("select * from trials, effects join (from spans) using (trace_id)", {"trials", "effects", "spans"}),
        ("with records as (from evidence) from records", {"evidence"}),
        ("select 'from logs', x is distinct from effects from trials -- join spans", {"trials"}),
        ("from cache.main.stages, range(3) where exists (from scores)", {"scores"}),
    ],
)
def test_find_table_names_returns_only_real_references(sql, expected):
    assert set(find_table_names(sql)) == expected


def test_generated_models_declare_the_inputs_that_the_parser_finds():
    policy = AnalysisPolicy()
    for name, model in (generate_trace_models(policy, None) | generate_trial_models(policy)).items():
        assert set(model.inputs) == set(find_table_names(model.sql)), name


def test_every_model_states_its_grain():
    assert [name for name, model in MODELS.items() if not model.sql.startswith("-- Grain: one row per ")] == []


def test_empty_columns_match_the_columns_of_the_model(store):
    policy = store.backend.policy
    with store.workspace.analyzer.open_session(policy) as session:

        def describe_columns(query):
            return {
                (name, column_type) for name, column_type, *_ in session.connection.sql(f"describe {query}").fetchall()
            }

        graph = session.models.prune_unused_rules(session.connection, policy)
        uncached_models = get_materializer(policy).uncached_models.models
        for name in (name for name, model in MODELS.items() if model.skip_unless):
            declared = describe_columns(build_empty_model(MODELS[name].empty_columns).sql)
            actual = describe_columns(graph.with_overrides({name: uncached_models[name]}).build_query(name))
            assert declared == actual if name in (*TRACE_TABLES, *TRIAL_TABLES) else declared <= actual, name
