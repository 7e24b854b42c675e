import pytest

from ctrlflow.definitions.drawing.diagram import Diagram
from ctrlflow.definitions.drawing.mermaid import as_mermaid


def test_boxes_nest_and_no_id_becomes_a_name():
    diagram = Diagram()
    with diagram.box():
        first = diagram.node("decision", "end", None, "If", id="end")
        with diagram.box():
            second = diagram.node("step", "subgraph")
    diagram.edge(first, second, "yes", "f()")
    diagram.edge(second, first, dashed=True)
    assert as_mermaid(diagram).splitlines() == [
        "flowchart TD",
        '  subgraph b0 [" "]',
        '    n0{{"<b>end</b><br>If"}}',
        '    subgraph b1 [" "]',
        '      n1["subgraph"]',
        "    end",
        "  end",
        '  n0 -->|"yes<br>f()"| n1',
        "  n1 -.-> n0",
        "  classDef box fill:#8881,stroke:#888",
        "  class b0,b1 box",
    ]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("東京 مرحبا is_paid() input://a/b v1.2", "東京 مرحبا is_paid() input://a/b v1.2"),
        ('"]; #35; &lt;', "#34;#93;#59; #35;35#59; #38;lt#59;"),
        ("<script>", "#60;script#62;"),
        ("`a` *b* _c_ $$d$$", "#96;a#96; #42;b#42; #95;c#95; #36;#8288;#36;d#36;#8288;#36;"),
        ("a\n%%{init}%%\x1b\u202e", "a#92;#8288;n#37;#37;#123;init#125;#37;#37;#92;u001b#92;u202e"),
        ("- a", "#45; a"),
        ("1. a", "1#46; a"),
        ("direction LR", "direction#32;LR"),
        ("style a:#b", "style a#58;#35;b"),
        ("fa:fa-car", "fa:#8288;fa-car"),
        ("\ufb02°°35¶ß", "\ufb02#8288;°°35¶#8288;ß"),
        ("https://a www.b", "https#58;//a www#46;b"),
    ],
    ids=ascii,
)
def test_text_stays_text(text, written):
    diagram = Diagram()
    node = diagram.node("step", text)
    diagram.edge(node, node, text)
    assert as_mermaid(diagram) == f'flowchart TD\n  n0["{written}"]\n  n0 -->|"{written}"| n0\n'
