from types import SimpleNamespace

from ctrlflow.ops.chaos.ledger import Ledger, Ousted
from ctrlflow.ops.chaos.roster import Roster


def test_each_entry_is_read_once_and_only_when_it_is_whole(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.write(Ousted("a", 1))
    with (tmp_path / "other.jsonl").open("ab", buffering=0) as other:
        other.write(b'{"type": "Ousted", "wor')
        assert ledger.read_on() == [Ousted("a", 1)]
        assert ledger.read_on() == []
        other.write(b'ker": "b", "after": 2}\n')
    assert ledger.read_on() == [Ousted("b", 2)]


def test_a_lost_term_is_entered_with_the_bounds_that_the_answers_prove(tmp_path):
    ledger = Ledger(tmp_path)
    workers = {name: SimpleNamespace(pid=pid, told_to_end=False) for pid, name in enumerate("abc")}
    roster = Roster(workers, ledger)
    roster.note([{"pid": 0, "id": "a1"}, {"pid": 1, "id": "b1"}, {"pid": 2, "id": "c1"}], 1, 2)
    workers["c"].told_to_end = True
    roster.note([{"pid": 1, "id": "b1"}], 3, 4)
    roster.note([{"pid": 0, "id": "a2"}, {"pid": 1, "id": "b2"}, {"pid": 2, "id": "c2"}], 5, 6)
    assert ledger.read_on() == [Ousted("a", after=1, until=6), Ousted("b", after=3, until=6)]
