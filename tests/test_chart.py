"""The chart of docs/performance.md shows the page's own figures."""

from xml.etree import ElementTree

from benchmarks import chart

PAGE = """
## Load <& more>

| Route | Headrace | apitap | Our speed against it | Native | Our speed against it |
|---|---|---|---|---|---|
| Up | 4 s | 2 s | 0.5 | 8 s | 2 |
| Down | 1 s | 4 s | 4 | | |

| Work | Peak |
|---|---|
| Up | 200 |
"""


def test_every_ratio_gets_a_bar_and_a_loss_is_as_long_as_the_like_gain():
    image = ElementTree.fromstring(chart.drawn(PAGE))

    assert [(each.label, each.figure) for each in chart.ratios(PAGE)] == [
        ("Up, against apitap", "0.5"),
        ("Up, against Native", "2"),
        ("Down, against apitap", "4"),
    ]
    _, half, twice, fourfold = image.findall("{*}rect")
    assert [bar.get("class") for bar in (half, twice, fourfold)] == ["slower", "faster", "faster"]
    assert int(half.get("width")) == int(twice.get("width")) == int(fourfold.get("width")) / 2
    assert "Load <& more>" in image.itertext()


def test_the_image_is_that_of_the_page():
    assert chart.IMAGE.read_text() == chart.drawn(chart.PAGE.read_text()), "Run ./dev bench chart."
