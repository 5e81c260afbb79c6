"""The pipelines' pages, beyond the journey that CI takes through them."""

import re
from uuid import uuid4

import pytest
from playwright.async_api import expect

from tests.console.editing import editor, output_cells, preview
from tests.console.steps import MARKUP, agree, press, state
from tests.support.pipelines import Pipeline

pytestmark = [pytest.mark.asyncio(loop_scope="session"), pytest.mark.exhaustive]

NUMBERS = "CREATE TABLE numbers WITH (connector = 'impulse', event_rate = 50);\n"


def counted(rows):
    return f"CREATE TABLE n WITH (connector = 'impulse', event_rate = 1000, message_count = {rows});\n"


async def test_a_pipeline_is_started_rescaled_restarted_stopped_resumed_and_deleted(console, pipelines):
    name = f"{MARKUP} {uuid4().hex}"
    page = await console.open("/pipelines/new")
    await editor(page).fill(f"{NUMBERS}SELECT counter % 3 AS k, count(*) AS n FROM numbers GROUP BY 1")
    await press(page, "Start…")
    await page.get_by_label("Name", exact=True).fill(name)
    await page.get_by_label("Seconds between checkpoints").fill("1")
    await agree(page, "Start")
    await expect(page.get_by_role("heading", level=1)).to_have_text(name)
    pipeline = Pipeline(pipelines, {"id": page.url.rpartition("/")[2]})
    operators = page.get_by_role("group", name="Operators").get_by_role("button")
    await expect(operators.first).to_have_text(re.compile(r"numbers.*impulse .1.*Out [1-9]\d/s"))

    await press(page, "Rescale")
    await page.get_by_label("Parallelism").fill("2")
    await agree(page, "Rescale")
    await expect(operators.first).to_have_text(re.compile(r"impulse .2.*Out [1-9]\d/s"))
    assert (pipeline.get()["parallelism"], pipeline.get()["checkpoint_interval_micros"]) == (2, 1_000_000)

    await press(page, "Checkpoints", "tab")
    await expect(page.get_by_role("table", name="Epoch").get_by_role("row")).to_have_count(5)
    await press(page, "Restart")
    await agree(page, "Restart")
    await press(page, "Jobs", "tab")
    await expect(page.get_by_role("table", name="Jobs").locator(".badge")).to_have_text(
        ["Running", "Stopped"]
    )

    await press(page, "Stop")
    await page.keyboard.press("Escape")
    assert pipeline.get()["stop"] == "none"
    await press(page, "Stop")
    await agree(page, "Stop")
    await expect(state(page)).to_have_text("Stopped")
    assert pipeline.get()["stop"] == "checkpoint"

    await press(page, "Start")
    await expect(state(page)).to_have_text("Running")
    await press(page, "Pipelines", "link")
    await expect(page.get_by_role("row", name=name)).to_contain_text("Running")
    pipeline.stop("force")
    await page.get_by_role("link", name=name).click()
    await press(page, "Delete")
    await agree(page, "Delete")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Pipelines")
    await page.go_back()
    await expect(page.get_by_text("There is no such pipeline")).to_be_visible()


async def test_the_graph_shows_the_back_pressure_on_a_source_that_outruns_its_query(console, pipelines):
    pipeline = pipelines.create(
        "CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 1e12);"
        "SELECT counter % 3 AS k, count(DISTINCT counter % 100000) AS n FROM pulses GROUP BY 1"
    )
    page = await console.open(pipeline.path)

    operators = page.get_by_role("group", name="Operators").get_by_role("button")
    await expect(operators.first).to_have_text(re.compile(r"Back pressure ([2-9]\d|100)%"))
    await expect(operators.last).to_contain_text("Back pressure 0%")


async def test_a_failed_job_shows_its_cause_as_text_and_its_script_can_be_edited(
    console, pipelines, tmp_path
):
    missing = tmp_path / MARKUP
    query = f"CREATE TABLE t (n INT) WITH (connector = 'single_file', path = '{missing}'); SELECT n FROM t"
    pipeline = pipelines.create(query)
    cause = pipeline.failure()
    assert MARKUP in cause
    page = await console.open(pipeline.path)

    await expect(page.get_by_role("alert")).to_contain_text(cause)
    await page.get_by_role("tab", name="Errors").click()
    await expect(page.get_by_role("table", name="Errors")).to_contain_text(cause)
    await press(page, "SQL", "tab")
    await press(page, "Edit a copy")
    await expect(page.get_by_role("heading", level=1)).to_have_text("New pipeline")
    await expect(editor(page)).to_have_text(query)


async def test_a_preview_ends_when_another_begins_and_however_the_page_is_left(console, pipelines):
    query = f"{NUMBERS}SELECT counter FROM numbers"
    page = await console.open("/pipelines/new")

    first = await preview(page, pipelines, query)
    await expect(output_cells(page).first).to_have_text("0")
    second = await preview(page, pipelines)
    await press(page, "Pipelines", "link")
    await page.go_back()
    third = await preview(page, pipelines)
    await expect(page.get_by_role("button", name="Stop the preview")).to_be_visible()
    await page.reload()
    await expect(editor(page)).to_contain_text("SELECT counter FROM numbers")
    fourth = await preview(page, pipelines)
    await press(page, "Sign out")
    await expect(editor(page)).to_have_count(0)

    for each in (first, second, third, fourth):
        each.wait("Stopped")
        assert each.get()["stop"] == "immediate"  # Not by its time limit.
    assert await page.evaluate("sessionStorage.length") == 0


async def test_each_query_gets_a_table_of_bounded_size(console, pipelines):
    page = await console.open("/pipelines/new")

    await preview(
        page,
        pipelines,
        f"""{counted(3000)} SELECT counter AS appended FROM n;
        SELECT counter % 700 AS many, count(*) AS c FROM n GROUP BY 1;
        SELECT counter % 7 AS few, count(*) AS c, array_agg('}},"') FILTER (WHERE counter = 6) AS list
        FROM n GROUP BY 1 HAVING count(*) < 429""",
    )

    await expect(page.get_by_text("Finished")).to_be_visible()
    tables = {name: page.locator(".output", has_text=name) for name in ("appended", "many", "few")}
    await expect(tables["appended"]).to_contain_text("The last 500 of 3,000 rows")
    await expect(tables["appended"].locator("td").last).to_have_text("2999")
    await expect(tables["many"]).to_contain_text("500 of 700 rows, updated in place")
    await expect(tables["many"].locator("tbody tr")).to_have_count(500)
    await expect(tables["few"].locator("td:nth-child(2)")).to_have_text(["428"] * 3)
    rows = [
        await row.locator("td").all_inner_texts() for row in await tables["few"].locator("tbody tr").all()
    ]
    assert sorted(rows) == [["4", "428", "NULL"], ["5", "428", "NULL"], ["6", "428", '["},\\""]']]


async def test_every_example_is_valid_and_a_saved_table_is_at_hand(console, stack):
    name = f'{MARKUP} "{uuid4().hex}"'
    body = {"name": name, "config": {"event_rate": 1}}
    table = stack.http.post("/connectors/impulse/tables", json=body).json()
    page = await console.open("/pipelines/new")

    await page.get_by_role("list", name="Tables").get_by_role("button", name=name).click()
    await expect(editor(page)).to_have_text('SELECT * FROM "{}";'.format(name.replace('"', '""')))
    await expect(page.get_by_text("Valid, with")).to_be_visible()
    examples = await page.get_by_role("list", name="Examples").get_by_role("button").all()
    for example in examples:
        async with page.expect_response("**/validate_query") as answer:
            await example.click()
        assert (await (await answer.value).json())["errors"] == []

    assert len(examples) == 4
    stack.http.delete(f"/connection_tables/{table['id']}")


async def test_the_keyboard_types_over_text_completes_names_and_leaves_the_editor(console):
    page = await console.open("/pipelines/new")
    await editor(page).fill(f"{NUMBERS}SELECT counter FROM numbers")

    await page.keyboard.press("Shift+Home")
    await page.keyboard.type("SELECT counter + FROM numb")
    await page.get_by_role("option", name="numbers").click()
    await expect(editor(page)).to_contain_text("SELECT counter + FROM numbers")
    await expect(page.locator(".cm-lintRange-error")).to_have_text("FROM")
    await page.keyboard.press("Tab")

    await expect(page.get_by_role("button", name="Line 2, column 18")).to_be_focused()


async def test_nothing_is_checked_while_a_string_is_half_typed(console):
    page = await console.open("/pipelines/new")
    await page.clock.install()
    checked = []
    page.on("request", lambda sent: "validate" in sent.url and checked.append(sent.post_data_json["query"]))
    await editor(page).fill("SELECT ")
    await expect(page.get_by_role("button", name="Line 1")).to_be_visible()

    await page.keyboard.type("'")
    await page.keyboard.type("half")
    await page.clock.run_for(5000)
    await expect(page.get_by_text("when the cursor leaves the string")).to_be_visible()
    await page.keyboard.type(" and whole'")
    await expect(page.get_by_role("button", name="Line 1")).to_be_visible()

    assert checked == ["SELECT ", "SELECT 'half and whole'"]


async def test_an_output_that_is_cut_off_begins_anew_and_shows_no_row_twice(console, pipelines):
    pipeline = pipelines.run(f"{counted(3)} SELECT counter FROM n")
    page = await console.open(pipeline.path)
    cut = 'data: {"column_names":["counter"],"data":[["0"]]}\n\n'
    await page.route("**/output", lambda route: route.fulfill(body=cut), times=1)

    await press(page, "Output", "tab")

    await expect(output_cells(page)).to_have_text(["0", "1", "2"])
