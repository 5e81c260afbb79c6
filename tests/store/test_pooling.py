import json

from headrace.messages.layout import Route, Routes
from headrace.messages.survey import Extract, Reshaping, SourceSurvey, Survey
from headrace.tables import Column, Kind, Table, Type

ID = Column(name="id", type=Type(kind=Kind.INTEGER, bits=64), native_type="bigint", nullable=False)
BODY = Column(name="body", type=Type(kind=Kind.TEXT), native_type="text")


def table(name, *columns):
    return Table(dialect="postgresql", namespace="public", name=name, columns=columns)


def survey_of(*tables):
    extracts = tuple(Extract(label=each.name, table=each, key=each.columns[:1]) for each in tables)
    source = SourceSurvey(alias="", namespace="public", default_namespace="public", extracts=extracts)
    return Survey(sources=(source,), reshaped=(Reshaping(table=0, before=tables[-1], origins={}),))


def test_a_column_that_tables_share_is_stored_once_and_comes_back_in_each():
    survey = survey_of(table("a", ID, BODY), table("b", BODY, ID), table("c", ID.but(nullable=True)))

    stored = json.loads(json.dumps(survey.stored()))

    assert [column["name"] for column in stored["columns"]] == ["id", "body", "id"]
    assert stored["sources"][0]["extracts"][1]["table"]["columns"] == [1, 0]
    assert stored["version"] == 1
    assert Survey.model_validate(stored) == survey


def test_routes_come_back_with_and_without_columns():
    for targets in [(), (BODY, ID)]:
        routes = Routes(tables=(Route(columns=tuple(range(len(targets))), targets=targets),) * 2)

        assert Routes.model_validate(json.loads(json.dumps(routes.stored()))) == routes


def test_elsewhere_a_table_spells_its_columns_out():
    dumped = table("a", ID, BODY).model_dump_json()

    assert [column["name"] for column in json.loads(dumped)["columns"]] == ["id", "body"]
    assert Table.model_validate_json(dumped) == table("a", ID, BODY)
