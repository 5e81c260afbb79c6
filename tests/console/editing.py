"""Steps on the pipelines' pages."""

from tests.support.pipelines import Pipeline


def editor(page):
    return page.get_by_role("textbox", name="SQL")


def output_cells(page):
    return page.get_by_role("table", name="Output").get_by_role("cell")


async def preview(page, pipelines, query=None):
    """Preview the query, or else what the editor holds. Return the preview's pipeline."""
    if query:
        await editor(page).fill(query)
    async with page.expect_response("**/pipelines/preview") as answer:
        await editor(page).press("Control+Enter")
    response = await answer.value
    assert response.ok, await response.text()
    return Pipeline(pipelines, await response.json())
