"""How the gateway serves the console. These need no browser."""

import json
import re
from pathlib import Path

import httpx

from headrace_gateway import console

STATIC = Path(console.__file__).with_name("static")


def test_the_page_and_its_files_come_under_a_strict_policy_and_need_no_key(stack):
    with httpx.Client(base_url=stack.api_url.removesuffix("/api/v1"), trust_env=False) as browser:
        page, script = browser.get("/"), browser.get("/console/main.js")
        unchanged = browser.get("/console/main.js", headers={"If-None-Match": script.headers["ETag"]})
        absent = [browser.get(f"/console/{path}") for path in ("no.js", "lib", "%2e%2e/__init__.py", "%00")]

    assert page.headers["Content-Type"].startswith("text/html")
    assert script.headers["Content-Type"].startswith("text/javascript")
    for answer in (page, script):
        policy = dict(part.split(" ", 1) for part in answer.headers["Content-Security-Policy"].split("; "))
        assert (policy["script-src"], policy["style-src"], policy["connect-src"]) == ("'self'",) * 3
        assert (policy["default-src"], policy["frame-ancestors"]) == ("'none'",) * 2
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert unchanged.status_code == 304
    assert [answer.status_code for answer in absent] == [404] * 4


def test_every_import_leads_to_a_file_of_ours_and_every_library_has_its_licence():
    imports = [
        (module, name)
        for module in STATIC.rglob("*.js")
        for name in re.findall(
            r'(?m)(?:^(?:import|export|\})[^"\n]*\bfrom ?|\bimport\()"(.+?)"', module.read_text()
        )
    ]

    assert len(imports) > 100
    assert [(module.name, name) for module, name in imports if not (module.parent / name).is_file()] == []
    packages = json.loads((STATIC / "vendor/packages.json").read_text())
    licensed = {path.name.removesuffix(".LICENSE.txt") for path in STATIC.glob("vendor/*.LICENSE.txt")}
    assert licensed == {"codemirror", *(name.lstrip("@").replace("/", "-") for name in packages)}
