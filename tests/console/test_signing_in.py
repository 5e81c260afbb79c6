import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.mark.exhaustive
async def test_the_link_signs_in_and_leaves_no_key_in_the_address(console):
    page = console.page
    await page.goto(f"{console.url}/#key={console.stack.api_key}")

    await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert page.url == f"{console.url}/#/"
