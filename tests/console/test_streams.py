"""The console's pages for streams and connections, beyond the main way through them."""

import re

import pytest
from playwright.async_api import expect

from tests.console.steps import MARKUP, add_connection, agree, fill, press, row, state
from tests.support.streams import settled, wait_for

pytestmark = [pytest.mark.asyncio(loop_scope="session"), pytest.mark.exhaustive]


async def test_only_the_right_key_signs_in_and_it_stays_out_of_the_address(console):
    page, key = console.page, console.stack.api_key
    await page.goto(f"{console.url}/#key=stale")
    await expect(page.get_by_role("alert")).to_contain_text("does not take that API key")
    assert page.url == f"{console.url}/#/"

    for wrong in ("wrong", "schlüssel €"):
        await fill(page, API_key=wrong)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_have_text("That is not this gateway's API key.")
    await fill(page, API_key=f" {key} ")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("region", name="Services")).to_contain_text("Scheduler")
    await page.reload()
    await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert await page.evaluate("localStorage.length") == 0

    await press(page, "Sign out")
    await expect(page.get_by_label("API key")).to_be_focused()
    assert await page.evaluate("sessionStorage.length") == 0


async def test_a_lost_gateway_is_told_and_found_again(console):
    page = await console.open()
    services, banner = page.get_by_role("region", name="Services"), page.locator(".banner")
    await expect(services).to_be_visible()

    await page.context.set_offline(True)
    await expect(banner).to_contain_text("cannot be reached")
    await expect(services).to_be_visible()
    await page.context.set_offline(False)
    await expect(banner).to_be_empty()


async def test_a_sync_is_set_up_paused_resynced_repaired_and_stopped(console, streams, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    source.execute(f"CREATE TABLE `{MARKUP}` (id int PRIMARY KEY); INSERT INTO `{MARKUP}` VALUES (1), (2)")
    source.let_replicate()
    page = await console.open("/streams/new")
    await add_connection(page, source, source.name)
    await press(page, "Continue")
    await page.get_by_role("radio", name="Keep in sync").check()
    await add_connection(page, target, target.name)
    await press(page, "Check")
    await press(page, "Save only")
    await expect(state(page)).to_have_text("Not started")
    run = streams.start(page.url.rpartition("/")[2])

    await expect(row(page, "Tables", MARKUP)).to_contain_text("Following")
    await press(page, "Pause")
    await expect(state(page)).to_have_text("Paused")
    source.execute(f"INSERT INTO `{MARKUP}` VALUES (3)")
    await press(page, "Resume")
    await expect(page.locator(".figures")).to_contain_text("Changes applied1")
    await expect(page.get_by_role("figure").filter(has_text="Lag")).to_contain_text(re.compile(r"\d m?s"))

    def keys():
        return target.column(f'SELECT id FROM "{MARKUP}" ORDER BY id')

    target.execute(f'DELETE FROM "{MARKUP}" WHERE id = 1')
    await press(page, f"Resync {MARKUP}")
    await agree(page, "Resync")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    settled(run)
    wait_for(run, lambda: keys() == [1, 2, 3])

    target.execute(f'UPDATE "{MARKUP}" SET id = 9 WHERE id = 2')
    await press(page, "Verification", "tab")
    await press(page, "Verify now")
    await expect(row(page, "Differences", "id2")).to_have_text("id2Has the rowNo such row")
    await expect(row(page, "Differences", "id9")).to_have_text("id9No such rowHas the row")
    await press(page, "Repair")
    await agree(page, "Repair")
    await expect(page.get_by_text("Every value is equal now")).to_be_visible()
    assert keys() == [1, 2, 3]

    await press(page, "Stop")
    await expect(page.get_by_role("dialog").get_by_role("button", name="Cancel")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("button", name="Stop", exact=True)).to_be_focused()
    assert run.status == "RUNNING"
    await page.keyboard.press("Enter")
    await agree(page, "Stop")
    await expect(state(page)).to_have_text("Stopped")
    await press(page, "Runs", "tab")
    await press(row(page, "Runs", "Stopped"), "Logs")
    await expect(row(page, "Logs", MARKUP).first).to_be_visible()


async def test_a_lost_source_shows_and_its_stream_can_be_deleted_all_the_same(console, streams, new_database):
    source = new_database("postgres")
    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    run = streams.follow(source, new_database("postgres"))
    page = await console.open(f"/streams/{run.config_id}")

    sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s"
    source.admin.execute(sessions, [source.user])
    await expect(page.get_by_role("status").filter(has_text="Logged at")).to_contain_text("Trying again")
    run.post("stop")
    source.admin.execute(f"ALTER ROLE {source.user} NOLOGIN")
    await press(page, "Delete")
    await agree(page, "Delete")
    await expect(page.get_by_role("dialog")).to_contain_text("pg_drop_replication_slot")
    await agree(page, "Delete all the same")
    await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert console.stack.http.get(f"/stream-configs/{run.config_id}").status_code == 404


async def test_the_check_bars_a_start_and_emptying_a_table_asks_first(console, loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    source.execute("CREATE SCHEMA other; CREATE TABLE other.u (n int) PARTITION BY LIST (n)")
    source.execute("CREATE TABLE other.part PARTITION OF other.u DEFAULT; INSERT INTO other.u VALUES (2)")
    target.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)")
    ids = loads.connection(source), loads.connection(target)
    page = await console.open("/streams/new")
    await page.get_by_label("Source connection").select_option(ids[0])
    await press(page, "Continue")
    await page.get_by_label("Target connection").select_option(ids[1])
    await press(page, "Check")
    await expect(page.get_by_role("alert")).to_contain_text("exists")
    await expect(page.get_by_role("button", name="Start", exact=True)).to_be_disabled()

    await press(page, "Back")
    await page.get_by_label("Write mode").select_option("truncate_and_load")
    await press(page, "Check")
    await press(page, "Start")
    await agree(page, "Cancel")
    await press(page, "Save only")
    await expect(state(page)).to_have_text("Not started")
    await press(page, "Start")
    await expect(page.get_by_role("dialog")).to_contain_text("Delete the rows of 1 table")
    assert target.column("SELECT id FROM t") == [7]
    await agree(page, "Delete and start")
    await expect(state(page)).to_have_text("Finished")
    assert target.column("SELECT id FROM t") == [1]
    assert target.column("SELECT n FROM other.u") == [2]


async def test_a_failure_shows_its_remedy_which_leads_to_a_rejected_row(console, loads, new_database):
    source = new_database("postgres")
    source.execute("CREATE TABLE t (id bigint PRIMARY KEY, day date, note text)")
    source.execute("INSERT INTO t VALUES (9223372036854775807, 'infinity', %s)", [MARKUP])
    failed = loads.run(source, new_database("mysql"), name=source.name)

    page = await console.open()
    await expect(row(page, "Streams", "Failed").filter(has_text=source.name)).to_contain_text(failed.error)
    await press(page, source.name, "link")
    await expect(page.get_by_role("alert")).to_contain_text(failed.error)
    assert "onBadValue" in failed.error

    await press(page, "Configuration", "tab")
    await press(page, "Edit")
    text = await page.get_by_label("JSON").input_value()
    for rule in ("ignore", "skip"):
        added = f'{{"onBadValue": "{rule}", "limits": {{"numberOfEvents": 9007199254740993}},'
        await page.get_by_label("JSON").fill(text.replace("{", added, 1))
        await agree(page, "Save")
        if rule == "ignore":
            await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("onBadValue")
    await expect(page.get_by_role("tabpanel").locator("pre")).to_contain_text("9007199254740993")
    await press(page, "Start")
    await expect(state(page)).to_have_text("Finished")
    await page.get_by_role("tab", name="Tables").click()
    await page.get_by_role("tab", name="Tables").press("ArrowRight")
    await page.keyboard.press("ArrowRight")
    await page.get_by_text("Values", exact=True).click()
    await expect(row(page, "Rejected rows", "9223372036854775807")).to_contain_text(f"note{MARKUP}")


async def test_some_of_500_tables_go_to_s3_and_on_to_a_folder(console, loads, new_database, bucket, tmp_path):
    source = new_database("postgres")
    source.execute(";".join(f"CREATE TABLE t{n:03} AS SELECT {n} AS n" for n in range(500)))
    connection, s3 = loads.connection(source), bucket.spec["s3"]
    page = await console.open("/streams/new")
    await page.get_by_label("Source connection").select_option(connection)
    await page.get_by_role("checkbox", name="All tables").uncheck()
    await fill(page, Filter_tables="T49")
    await page.get_by_role("checkbox", name="All 10 that match").check()
    for key in ("Tab", "ArrowRight", "Space"):
        await page.keyboard.press(key)
    await expect(page.get_by_text("9 of 500 tables ticked")).to_be_visible()
    await press(page, "Continue")

    await press(page, "New connection")
    dialog = page.get_by_role("dialog")
    await dialog.get_by_label("Kind").select_option("s3")
    await fill(dialog, Name=source.name, Region=s3["region"], Endpoint=s3["endpoint"], Bucket=bucket.name)
    await fill(dialog, Access_key=s3["credentials"]["accessKey"], Secret_key=s3["credentials"]["secretKey"])
    await press(dialog, "Save")
    await press(page, "Check")
    await press(page, "Start")
    await expect(state(page)).to_have_text("Finished")

    await console.open("/streams/new")
    await page.get_by_label("Source connection").select_option(label=f"{source.name} (S3)")
    await press(page, "Continue")
    await expect(page.get_by_role("radio", name="Keep in sync")).to_be_disabled()
    await press(page, "New connection")
    await dialog.get_by_label("Kind").select_option("files")
    await fill(dialog, Name="folder", Folder=tmp_path)
    await press(dialog, "Save")
    await page.get_by_label("File format").select_option("csv")
    await press(page, "Check")
    await press(page, "Start")
    await expect(state(page)).to_have_text("Finished")
    copied = sorted(int(part.read_text().split()[1]) for part in tmp_path.rglob("*.csv"))
    assert copied == [490, *range(492, 500)]


async def test_a_table_goes_to_snowflake(console, loads, new_database, snowflake):
    source, spec = new_database("postgres"), snowflake.spec
    source.execute("CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t VALUES (9007199254740993)")
    connection = loads.connection(source)
    page = await console.open("/streams/new")
    await page.get_by_label("Source connection").select_option(connection)
    await press(page, "Continue")
    await press(page, "New connection")
    dialog = page.get_by_role("dialog")
    await dialog.get_by_label("Kind").select_option("snowflake")
    typed = {name.title(): value for name, value in spec.items() if name != "privateKey"}
    await fill(dialog, Name=source.name, Private_key=spec["privateKey"], **typed)
    await press(dialog, "Save")
    await expect(dialog).to_be_hidden()
    await fill(page, Schema=snowflake.schema)
    await press(page, "Check")
    await press(page, "Start")

    await expect(state(page)).to_have_text("Finished")
    assert snowflake.column("SELECT id FROM t") == [9007199254740993]


async def test_a_connection_is_tested_changed_and_deleted(console, loads, new_database):
    database = new_database("postgres")
    loads.connection(database, password="wrong")
    page = await console.open("/connections")
    await press(page, f"Test {database.name}")
    await expect(page.get_by_role("alert")).to_contain_text("password")

    for name, password in ((database.name, database.password), (f"{database.name} renamed", "")):
        await press(page, f"Edit {database.name}")
        await fill(page.get_by_role("dialog"), Name=name, Password=password)
        await agree(page, "Save")
        await press(page, f"Test {name}")
        await expect(page.get_by_text(f"{name} works.")).to_be_visible()

    await press(page, f"Delete {name}")
    await agree(page, "Delete")
    await expect(row(page, "Connections", name)).to_have_count(0)


async def test_numbers_keep_their_digits_and_time_left_follows_the_recent_pace(console):
    page = await console.open()
    numbers = ["9007199254740993", "1.10", "1e400", '{"a":[0.10000000000000000001]}', "-0", "7"]
    shown = await page.evaluate(
        """async (text) => {
          const { parseExact, valueText } = await import("./console/lib/exact.js");
          return parseExact(text).map(valueText);
        }""",
        f"[{','.join(numbers)}]",
    )
    left = await page.evaluate(
        """async () => {
          const pace = new (await import("./console/stream/estimates.js")).Pace();
          const table = (rows) => ({ name: "t", rows, skippedRows: 0, estimatedRows: 1000 });
          return [[0, 0], [10, 0], [12, 200], [14, 400]].map(([seconds, rows]) => {
            pace.note({ nodes: [{}, { stat: { duration: seconds * 1e9 } }], tables: [table(rows)] });
            return pace.secondsLeft([table(rows)]);
          });
        }"""
    )

    assert shown == numbers
    assert left == [None, None, 8, 6]
