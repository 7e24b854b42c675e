from ctrlflow.definitions.diagnostics import Report, Source


def diagnose(text, line, column, severity="error"):
    report = Report()
    getattr(report, severity)(
        Source("a/b.xnl", text).at(line, column), "some-code", "The cause", "The remedy."
    )
    return report.diagnostics[0]


def test_it_renders_the_place_the_line_and_the_remedy():
    assert diagnose("one\r\n  two\r\n", 2, 3).render() == (
        "a/b.xnl:2:3: some-code: The cause\n    2 |   two\n  The remedy."
    )


def test_a_warning_is_marked_and_a_whole_file_shows_no_line():
    assert (
        diagnose("", 1, 1, "warning").render() == "a/b.xnl:1:1: some-code: warning: The cause\n  The remedy."
    )


def test_a_long_line_is_cut_round_the_column():
    shown = diagnose("a" * 5000 + "HERE" + "b" * 5000, 1, 5001).render().split("\n")[1]
    assert shown == f"    1 | …{'a' * 59}HERE{'b' * 57}…"


def test_control_characters_do_not_reach_the_terminal():
    assert "a\ufffd[2Jb" in diagnose("a\x1b[2Jb", 1, 1).render()


def test_json():
    assert diagnose("one", 1, 2).as_json() == {
        "severity": "error",
        "code": "some-code",
        "message": "The cause. The remedy.",
        "file": "a/b.xnl",
        "line": 1,
        "column": 2,
    }
