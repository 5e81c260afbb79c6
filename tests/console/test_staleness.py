"""What the console does when things change behind a page, or an answer comes late or never."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.console.steps import agree, fill, press, row, state

pytestmark = [pytest.mark.asyncio(loop_scope="session"), pytest.mark.exhaustive]


async def test_a_start_asks_about_what_it_would_empty_now(console, loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    ids = loads.connection(source), loads.connection(target)
    page = await console.open("/streams/new")
    await page.get_by_label("Source connection").select_option(ids[0])
    await press(page, "Continue")
    await page.get_by_label("Target connection").select_option(ids[1])
    await page.get_by_label("Write mode").select_option("truncate_and_load")
    await press(page, "Check")
    await expect(row(page, "Planned tables", "Create")).to_be_visible()

    target.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)")
    await press(page, "Start")
    await expect(page.get_by_role("dialog")).to_contain_text("Delete the rows of 1 table")
    await agree(page, "Cancel")

    route = f"/stream-configs/{loads.configure(source, target)}"
    await console.open(route.replace("stream-configs", "streams"))
    await press(page, "Configuration", "tab")
    config = console.stack.http.get(route).json()
    config["target"]["spec"]["db"]["schemaPolicy"] = "drop_and_recreate"
    console.stack.http.put(route, json=config).raise_for_status()
    await press(page, "Start")
    await expect(page.get_by_role("dialog")).to_contain_text("Delete the rows of 1 table")
    await agree(page, "Cancel")
    await press(page, "Edit")
    assert "drop_and_recreate" in await page.get_by_label("JSON").input_value()
    assert target.column("SELECT id FROM t") == [7]


async def test_a_stopped_sync_claims_no_copy_or_rate_and_keeps_the_focus(console, streams, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    for database in (source, target):
        database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    run = streams.follow(source, target, snapshot=False)
    page = await console.open(f"/streams/{run.config_id}")
    rate = page.get_by_role("figure").filter(has_text="Rows written").locator("strong")
    await expect(rate).to_have_text("0/s")
    for _ in range(4):  # With fewer readings, a stream at rest has no charts.
        await page.wait_for_event("response", lambda response: response.url.endswith("/stats"))

    await press(page, "Stop")
    await agree(page, "Stop")

    await expect(state(page)).to_have_text("Stopped")
    await expect(page.get_by_role("button", name="Start", exact=True)).to_be_focused()
    await expect(row(page, "Tables", "Resync")).to_contain_text("Changes only")
    await expect(rate).to_have_text("\N{EN DASH}")


async def test_a_poll_that_hangs_is_told_although_the_gateway_is_alive_and_is_tried_again(console):
    page, held = console.page, asyncio.Queue()
    await page.clock.install()
    await console.open()
    await expect(page.get_by_role("region", name="Services")).to_be_visible()
    await page.route("**/overview", lambda route: held.put_nowait(route), times=1)
    await held.get()

    await page.clock.fast_forward(21_000)
    await expect(page.locator(".banner")).to_contain_text("slow to answer")
    await page.clock.fast_forward(70_000)
    await expect(page.locator(".banner")).to_be_empty()


async def test_a_late_refusal_spares_a_newer_key_and_signing_out_reaches_every_tab(console):
    page, held = console.page, asyncio.Queue()
    await page.route("**/overview", lambda route: held.put_nowait(route), times=1)
    await page.goto(f"{console.url}/#key=stale")
    late = await held.get()
    await console.open()
    await late.continue_()
    await expect(page.get_by_role("region", name="Services")).to_be_visible()

    await press(page, "Sign out")
    await fill(page, API_key=console.stack.api_key)
    await page.get_by_label("Stay signed in").check()
    await press(page, "Sign in")
    await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    other = await page.context.new_page()
    await other.goto(console.url)
    await press(other, "Sign out")
    await expect(page.get_by_label("API key")).to_be_visible()


async def test_a_verification_shows_no_count_that_it_did_not_finish(console, loads, new_database):
    config_id = loads.configure(new_database("postgres"), new_database("postgres"))
    blank = dict.fromkeys(("sourceRows", "targetRows", "missing", "extra", "differing"), 0)
    blank |= {"findings": [], "countedAll": True}
    tables = [
        blank | {"table": "many", "verdict": "different", "missing": 5000, "countedAll": False},
        blank | {"table": "locked", "verdict": "unknown"},
        blank | {"table": "same", "verdict": "equal"},
    ]
    answer = {"id": "v", "status": "FINISHED", "verdict": "different", "tables": tables, "notes": []}
    await console.page.route("**/verifications", lambda route: route.fulfill(json=[answer]))
    loads.start(config_id).wait()
    page = await console.open(f"/streams/{config_id}")
    await press(page, "Verification", "tab")

    await expect(page.get_by_role("table", name="Verified tables").locator("tbody tr")).to_have_text(
        [
            text.replace("-", "\N{EN DASH}")
            for text in ("manyDifferent005,000+--", "lockedUnknown-----", "sameEqual00000")
        ]
    )


async def test_a_cause_without_a_full_stop_does_not_run_into_its_remedy(console):
    refusal = {"error": "Busy", "details": {"hint": "Stop one."}}
    await console.page.route("**/overview", lambda route: route.fulfill(status=400, json=refusal))
    page = await console.open()
    await expect(page.get_by_role("alert").locator("p")).to_have_text("Busy. Stop one.")
