import pytest

from ctrlflow import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.outside import read_outside
from ctrlflow.definitions.outside_facts import read_fact
from ctrlflow.definitions.subjects import Subjects

EVENT = {"specversion": "1.0", "id": "e-1", "source": "/shop", "type": "x"}


def refused(type, document):
    with pytest.raises(CtrlflowError) as caught:
        read_fact(type, document, Limits())
    assert (caught.value.code, len(caught.value.message) < 400) == ("invalid-fact", True)
    return caught.value.message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"specversion": 1.0}, "specversion 1.0"),
        ({"id": None}, "has no id"),
        ({"id": ""}, "has the id ''"),
        ({"id": True}, "has the id True"),
        ({"id": "e" * 201}, "1 to 200 characters"),
        ({"id": "a\nb"}, "has the id"),
        ({"source": None}, "has no source"),
        ({"source": "/ctrlflow"}, "only the runtime's own"),
        ({"source": "/ctrlflow/task"}, "only the runtime's own"),
        ({"type": "y"}, "has the type y, and was sent as x"),
        ({"type": None}, "is not text"),
        ({"subject": {"a": 1}}, "has the subject"),
        ({"time": "2027-01-15T08:00:00"}, "no offset from UTC"),
        ({"time": "2027-02-30T08:00:00Z"}, "is no date"),
        ({"time": "0001-01-01T00:00:00+01:00"}, "years 1 to 9999"),
        ({"time": 1800000000}, "The Fact's time"),
        ({"orderId": 1}, "'orderId', which is no CloudEvents attribute"),
        ({"order": {}}, "outside its data"),
        ({f"e{n}": n for n in range(65)}, "the limit is 64"),
    ],
)
def test_a_bad_cloud_event_is_refused_with_the_cause(changes, cause):
    assert cause in refused("x", EVENT | changes)


@pytest.mark.parametrize(
    "type", ["", "a.", ".a", "a..b", "a b", "a\0", "a.*", "a.>", "a*", "t" * 201, "ctrlflow.x", "CtrlFlow.x"]
)
def test_a_bad_type_is_refused(type):
    assert "The Fact's type" in refused(type, {})


def test_what_other_senders_may_fairly_send_is_taken():
    extensions = {"datacontenttype": "image/png", "data_base64": "AA==", "priority": 1}
    event = EVENT | extensions | {"id": 7, "source": "/ctrlflowers", "subject": None, "time": None}
    fact = read_fact("x", event, Limits())
    assert (fact.id, bytes(fact.data), fact.extensions) == ("7", b"null", extensions)
    assert read_fact("ctrlflowers.sold", 1, Limits()).id is None


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("1969-07-20T15:17:40-05:00", "1969-07-20T20:17:40.000Z"),
        ("2027-12-31T23:59:59.999999999Z", "2027-12-31T23:59:59.999Z"),
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00.000Z"),
    ],
)
def test_a_time_is_kept_in_utc_and_to_the_millisecond(given, kept):
    assert read_fact("x", EVENT | {"time": given}, Limits()).time == kept


@pytest.mark.parametrize("id", [None, True, 1.5, "", "e" * 201, {}])
def test_plain_json_whose_id_could_not_be_a_fact_s_is_only_data(id):
    fact = read_fact("x", {"id": id}, Limits())
    assert (fact.id, fact.source) == (None, "/outside")


@pytest.mark.parametrize("body", [b"", b" \r\n", b"null"])
def test_an_empty_body_is_no_data(body):
    kind, type, fact = read_outside("ctrlflow.fact.a.b", body, Subjects(), Limits())
    assert (kind, type, bytes(fact.data)) == ("fact", "a.b", b"null")
