"""A user's main ways through the console. They share this file so that they share one browser."""

import pytest
from playwright.async_api import expect

from tests.console.editing import editor, output_cells, preview
from tests.console.steps import MARKUP, add_connection, fill, press, row, state

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_stream_is_set_up_run_and_verified_through_the_page(console, loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute(f'CREATE TABLE "{MARKUP}" (id bigint PRIMARY KEY, price numeric, note text)')
    source.execute(f'INSERT INTO "{MARKUP}" VALUES (9007199254740993, 0.10000000000000000001, %s)', [MARKUP])
    source.execute("CREATE TABLE unwanted (id int)")
    name = f"{MARKUP} {source.name}"
    warehouse = loads.connection(target)

    page = await console.open("/streams/new")
    await add_connection(page, source, name)
    await page.get_by_role("checkbox", name="unwanted").uncheck()
    await press(page, "Continue")
    await page.get_by_label("Target connection").select_option(warehouse)
    await fill(page, Name_of_the_stream=name)
    await press(page, "Check")
    await expect(row(page, "Planned tables", MARKUP)).to_contain_text("Create")
    await press(page, "Start")

    await expect(state(page)).to_have_text("Finished")
    await expect(row(page, "Tables", MARKUP)).to_contain_text("Copied")
    assert target.rows(f'SELECT id, note FROM "{MARKUP}"') == [(9007199254740993, MARKUP)]
    assert target.value("SELECT to_regclass('unwanted')") is None

    target.execute(f"UPDATE \"{MARKUP}\" SET price = 0.1, note = ''")
    await press(page, "Verification", "tab")
    await press(page, "Verify now")
    await expect(page.get_by_role("table", name="Differences").get_by_role("cell")).to_have_text(
        ["id9007199254740993", "price", "0.10000000000000000001", "0.1", "", "note", MARKUP, "empty"]
    )

    await press(page, "Overview", "link")
    await expect(row(page, "Streams", name)).to_contain_text("Finished1 row, 1 table")


async def test_a_fault_is_marked_in_place_and_a_preview_shows_markup_and_long_numbers_as_they_are(
    console, pipelines, tmp_path
):
    file = tmp_path / "rows.jsonl"
    file.write_text(f'{{"{MARKUP}": "{MARKUP}", "n": 9007199254740993, "d": 0.10000000000000000001}}\n' * 3)
    table = f"""CREATE TABLE "{MARKUP}" ("{MARKUP}" TEXT, n BIGINT, d DECIMAL(30, 20))
        WITH (connector = 'single_file', path = '{file}');\n"""
    query = f'SELECT "{MARKUP}", /* 🎁 */ sum(n) AS "2", sum(dd) AS "1" FROM "{MARKUP}" GROUP BY 1'
    page = await console.open("/pipelines/new")

    await editor(page).fill(table + query)
    await expect(page.locator(".cm-lintRange-error")).to_have_text("dd")
    await expect(page.get_by_text(f"There is no column dd. The columns are {MARKUP}, n, d.")).to_be_visible()
    await press(page, f"Line 3, column {query.index('dd') + 1}")
    await page.keyboard.press("Delete")
    await expect(page.get_by_text("Valid, with")).to_be_visible()
    await expect(page.locator(".cm-lintRange-error")).to_have_count(0)
    await preview(page, pipelines)

    await expect(output_cells(page)).to_have_text([MARKUP, "27021597764222979", "0.30000000000000000003"])
    await expect(page.get_by_role("columnheader")).to_have_text([MARKUP, "2", "1"])
    await expect(page.locator("main img")).to_have_count(0)
