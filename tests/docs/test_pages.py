import re

import pytest

from tests.support.pages import ROOT, follow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WALKS = ("subjects", "python", "operations", "tasks", "automations", "effects", "ai", "issues", "projects")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in WALKS)])
async def test_the_examples_do_as_they_say(page, tmp_path):
    assert await follow(page, tmp_path)


@pytest.mark.parametrize(
    ("console", "said"),
    [("$ echo a\nb", "did not print"), ("$ echo a; echo b\nb\na", "did not print"), ("$ false", "false")],
)
async def test_a_wrong_example_is_caught(tmp_path, console, said):
    (tmp_path / "page.md").write_text(f"```console\n{console}\n```\n")
    with pytest.raises(AssertionError, match=said):
        await follow(tmp_path / "page.md", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []
