"""Steps on the pipelines' pages."""

from playwright.async_api import expect

from tests.support.pipelines import Pipeline


def editor(page):
    return page.get_by_role("textbox", name="SQL")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def output_cells(page):
    return page.get_by_role("table", name="Output").get_by_role("cell")


def state(page):
    return page.get_by_role("status", name="State")


async def preview(page, pipelines, query=None):
    """Preview the query, or else what the editor holds. Return the preview's pipeline."""
    if query:
        await editor(page).fill(query)
    async with page.expect_response("**/pipelines/preview") as answer:
        await editor(page).press("Control+Enter")
    response = await answer.value
    assert response.ok, await response.text()
    return Pipeline(pipelines, await response.json())


async def agree(page, action):
    """Press the open dialog's button, and see it close."""
    await button(page.get_by_role("dialog"), action).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
