import pytest

from ctrlflow import CtrlflowError
from ctrlflow.definitions.conditions import TESTS, All, AnyOf, Check, Not, why_not
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.paths import fill

OTHERS = [None, True, {"a": 1}]
NO_NUMBERS = [*OTHERS, "5", [5]]
# The test and its operand; the values that pass, those that do not, and those of a wrong type.
CHECKS = [
    ("equals", 1, [1, 1.0], [2, True, "1", [1], None], []),
    ("equals", None, [None], [0, False, ""], []),
    ("equals", {"a": [0], "b": 1}, [{"b": 1, "a": [0.0]}], [{"a": [False], "b": 1}, {"a": [0]}], []),
    ("in", [1, "é", None], [1, "é", None], [True, "e", [1]], []),
    ("atLeast", 5, [5, 5.5, 10**30], [4.9], NO_NUMBERS),
    ("atMost", 5, [5, -1], [5.1], NO_NUMBERS),
    ("above", 2**53, [2**53 + 1], [2**53], NO_NUMBERS),
    ("below", 5, [4.9], [5], NO_NUMBERS),
    ("startsWith", "注文", ["注文", "注文1"], ["", "a注文"], [*OTHERS, 5, ["注文"]]),
    ("contains", "a", ["bab", ["b", "a"]], ["A", ["ab"], []], [*OTHERS, 5]),
    ("contains", 1, [[1.0]], ["1", [True]], []),
    ("exists", True, [None, False, ""], [], []),
    ("exists", False, [], [None, 0], []),
]
YES, NO = (Check("fact://data", "equals", n, id) for n, id in ((1, "yes"), (2, "no")))


def why(condition, data=1):
    return why_not(condition, {"fact": {"data": data}}, Limits())


@pytest.mark.parametrize(("test", "operand", "passing", "failing", "misfits"), CHECKS)
def test_each_check(test, operand, passing, failing, misfits):
    for given in (operand, "fact://data/operand"):
        check = Check("fact://data/v", test, given)
        for value in passing:
            assert why(check, {"v": value, "operand": operand}) is None
        for value, misfit in [(each, False) for each in failing] + [(each, True) for each in misfits]:
            reason = why(check, {"v": value, "operand": operand})
            assert reason.startswith(f"Check fact://data/v {test} ")
            assert (" is false: the value is " in reason, ", not a " in reason) == (True, misfit)
        missing = why(check, {"operand": operand})
        if (test, operand) == ("exists", False):
            assert missing is None
        else:
            assert "fact://data/v is missing: data is an object with the keys operand" in missing


def test_no_check_is_left_out():
    assert {test for test, *_ in CHECKS} == set(TESTS)


@pytest.mark.parametrize("test", ["in", "atLeast", "atMost", "above", "below", "startsWith", "exists"])
def test_an_operand_that_is_missing_or_of_a_wrong_type_makes_it_false(test):
    check = Check("fact://data", test, "fact://data/operand")
    assert "fact://data/operand is missing" in why(check, {})
    assert f"{test} is null, not a" in why(check, {"operand": None})


@pytest.mark.parametrize(
    ("condition", "named"),
    [
        (All(), None),
        (All((YES, YES)), None),
        (All((YES, NO, NO)), ["#no"]),
        (AnyOf((NO, YES)), None),
        (AnyOf((NO, All((YES, NO)))), ["#no", "#no"]),
        (Not(NO), None),
        (Not(Check("fact://typo", "above", 1)), None),
        (Not(AnyOf((NO, YES))), ["#yes"]),
        (Not(Not(NO)), ["#no"]),
    ],
)
def test_the_reason_names_the_checks_that_decided(condition, named):
    reason = why(condition)
    assert (reason and [word for word in reason.split() if word.startswith("#")]) == named


def test_a_reason_is_short_whatever_the_fact_holds():
    reason = why(AnyOf((NO,) * 100), "v" * 100_000)
    assert (reason.endswith("; and 95 more."), len(reason) < 1000) == (True, True)


def test_only_whole_strings_are_replaced_at_any_depth_and_only_once():
    fact = {"id": "e", "data": {"0": None, "lines": [{"名": "fact://id"}]}}
    plain = ["see fact://id", "https://id", {"fact://id": 1}]
    template = {"a": [{"b": "fact://data/lines/0/名"}, "fact://data/0"], "all": "fact://", "plain": plain}
    assert fill(template, {"fact": fact}, Limits()) == {
        "a": [{"b": "fact://id"}, None],
        "all": fact,
        "plain": plain,
    }


@pytest.mark.parametrize("path", ["2", "-1", "a", "٠", "9" * 5000, "0/0", "1/a"], ids=lambda path: path[:5])
def test_a_path_that_leads_nowhere(path):
    with pytest.raises(CtrlflowError, match="is missing"):
        fill(f"fact://data/{path}", {"fact": {"data": ["text", None]}}, Limits())
