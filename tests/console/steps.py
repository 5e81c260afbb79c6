"""What a user does in the console, in steps that several tests share."""

from playwright.async_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


async def press(place, name, role="button"):
    await place.get_by_role(role, name=name, exact=True).click()


async def fill(place, **values):
    for label, value in values.items():
        await place.get_by_label(label.replace("_", " "), exact=True).fill(str(value))


async def agree(page, action):
    await press(page.get_by_role("dialog"), action)


async def add_connection(page, database, name):
    """Fill in the dialog, test it and save."""
    await press(page, "New connection")
    dialog = page.get_by_role("dialog")
    await dialog.get_by_label("Kind").select_option(
        "postgresql" if database.engine == "postgres" else "mysql"
    )
    await fill(dialog, Name=name, Host=database.host, Port=database.port, Database=database.name)
    await fill(dialog, Username=database.user, Password=database.password)
    await press(dialog, "Test")
    await expect(dialog).to_contain_text("The connection works.")
    await press(dialog, "Save")
    await expect(dialog).to_be_hidden()


def row(page, table, text):
    return page.get_by_role("table", name=table).get_by_role("row").filter(has_text=text)


def state(page):
    return page.locator(".page-header .badge")
