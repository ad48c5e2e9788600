import re

import pytest
from support.docs import ROOT, check_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = sorted((ROOT / "docs" / "reference").glob("*.md"))
NEEDS_SERVERS = ("servers.md", "service.md")  # Run by the tests that have them.


@pytest.mark.parametrize("page", [each for each in PAGES if each.name not in NEEDS_SERVERS], ids=lambda page: page.name)
def test_the_code_on_a_page_runs_and_prints_what_the_page_says(page, tmp_path):
    check_page(page, tmp_path)


@pytest.mark.parametrize("page", [*PAGES, *REFERENCE], ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_a_page_whose_output_is_wrong_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n")
    with pytest.raises(AssertionError, match="the page says"):
        check_page(page, tmp_path)
