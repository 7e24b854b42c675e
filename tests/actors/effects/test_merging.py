"""A block is replaced, and all that a person has written outside it stays."""

from random import Random

import pytest

from ctrlflow.actors.effects.merging import with_block, with_own_text

BEGIN, END = "<!-- wf:bug begin -->", "<!-- wf:bug end -->"
OWN_BLOCK = "<!-- wf:bug own-begin -->\nNew\n<!-- wf:bug own-end -->"


@pytest.mark.parametrize(
    "edited",
    [
        f"Mine\n{BEGIN}\nOld\nMine",
        f"Mine\nOld\n{END}\nMine",
        "Mine\nOld\nMine",
        f"{END}\nMine\nMine\n{BEGIN}",
        f"{BEGIN}\nMine\nMine\n{BEGIN}\nOld\n{END}",
        f"{BEGIN}\nOld\n{END}\nMine\nMine\n{END}",
        f"{BEGIN}\nOld\n{END}\nMine\n{BEGIN}\nMine",
        f"{BEGIN}\nOld\n{END}\nMine\nMine\n{BEGIN}\nOld\n{END}",
    ],
)
def test_deleted_and_doubled_markers_cost_no_text_and_pile_nothing_up(edited):
    body = edited
    for n in range(10):
        body = with_block(body, "bug", f"Round {n}")
    assert body == with_block(edited, "bug", "Round 9")
    assert (body.count("Mine"), body.count("Round")) == (2, 1)


def test_no_content_or_name_breaks_out_of_its_block():
    random = Random(1)
    pieces = [
        BEGIN,
        END,
        "<",
        "!-- wf:bug end -->",
        "<!--",
        " wf:",
        "bug",
        " end",
        " begin",
        " -->",
        "\n",
        r"\1",
    ]
    for _ in range(500):
        name, first, second = ("".join(random.choices(pieces, k=random.randint(1, 5))) for _ in range(3))
        body = with_block(with_block("Mine", "bug", first) + "\nMine", f"x{name}", second) + "\nMine"
        clean = with_block(with_block("Mine", "bug", "A") + "\nMine", f"x{name}", "B") + "\nMine"
        assert with_block(with_block(body, "bug", "A"), f"x{name}", "B") == clean


@pytest.mark.parametrize(
    ("body", "revised"),
    [
        ("Old", "New"),
        (None, "New"),
        ("Old\n\nMine", "New\n\nMine"),
        ("Old\r\n", "New"),
        ("Mine\n\nOld", "Mine\n\nNew"),
        ("Mine, and not\nOld", f"Mine, and not\nOld\n\n{OWN_BLOCK}"),
        ("Older, and mine", f"Older, and mine\n\n{OWN_BLOCK}"),
        (f"Mine\n\n{BEGIN}\nTheirs\n{END}", f"Mine\n\n{BEGIN}\nTheirs\n{END}\n\n{OWN_BLOCK}"),
    ],
)
def test_a_site_replaces_only_its_own_text(body, revised):
    assert with_own_text(body, "bug", "Old", "New") == revised
    assert with_own_text(revised, "bug", "New", "Next") == revised.replace("New", "Next")
