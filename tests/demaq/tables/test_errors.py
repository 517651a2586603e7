"""What operators see of failed views, matches and rows, and what `retry` does about them."""

from contextlib import closing

import pytest

import demaq
from demaq.cli.output.operations import report
from demaq.operations.protocol import HistoryRequest, RetryRequest, StatusRequest, TraceRequest
from tests.support.applications import InFolder

SOURCE = """
    declare option qs:max-step-rows "50";
    create queue numbers kind incoming mode persistent;
    create relation Numbers(n as xs:integer := /n) from numbers;
    create relation Limits(n as xs:integer);
    create view Shares(share := 12 idiv $n) :- Numbers($n);
    create view UpTo(n := 0, limit := $limit) :- Limits($limit);
    create view UpTo(n := $n + 1, limit := $limit) :- UpTo($n, $limit) where $n lt $limit;
    create view Count(count := count()) :- UpTo(_, _);
"""


@pytest.fixture
def place(tmp_path):
    with closing(InFolder(SOURCE, tmp_path)) as place:
        yield place


def printed(results, capsys):
    for result in results:
        report(result, as_json=False)
    return capsys.readouterr().out


def test_a_failed_view_is_shown_and_recomputed(place, capsys):
    app = demaq.App(place.client)
    app.change(add={"Limits": [{"n": 2}, {"n": 10**9}]})
    for view in ("UpTo", "Count"):
        with pytest.raises(demaq.Error, match="UpTo"):
            app.rows(view)
    app.change(remove={"Limits": [{"n": 10**9}]})
    app.drain()
    lines = [line.split() for line in printed(place.ask(StatusRequest()), capsys).splitlines()]
    assert ["Limits", "ready", "1"] in lines and ["UpTo", "failed"] in [line[:2] for line in lines]
    assert lines[-1][:5] == ["1", "DQDY0020", "-", "view", "UpTo"]
    [error] = place.ask(HistoryRequest("errors", failed_only=True))
    step, shown = printed(place.ask(TraceRequest(error.id)), capsys).splitlines()
    assert "(step)" in step and "[open] DQDY0020 in view UpTo" in shown

    assert place.ask(RetryRequest(view="Shares")) == []
    answer = printed(place.ask(RetryRequest(view="Count")), capsys)
    assert answer == f"retrying {error.id[:12]}: DQDY0020 in view UpTo\n"
    assert app.rows("Count") == [{"count": 3}]
    assert place.ask(StatusRequest())[0].errors == place.ask(RetryRequest()) == []
    assert [result.outcome for result in place.ask(RetryRequest([error.id]))] == ["already-retried"]


def test_a_failed_view_is_recomputed_although_its_error_is_gone(place, capsys):
    place.change(SOURCE + "create rule forget for errors delete message .;")
    app = demaq.App(place.client)
    app.change(add={"Limits": [{"n": 2}, {"n": 10**9}]})
    app.change(remove={"Limits": [{"n": 10**9}]})
    app.drain()
    assert app.messages("errors") == []
    assert printed(place.ask(RetryRequest(view="UpTo")), capsys) == "retrying -: DQDY0020 in view UpTo\n"
    assert app.rows("Count") == [{"count": 3}]
    assert place.ask(RetryRequest(view="UpTo")) == []


@pytest.mark.parametrize(
    ("body", "culprit", "advice"),
    [("<n>0</n>", "view Shares", "the match gives no row"), ("<n>x</n>", "relation Numbers", "message gives no row")],
)
def test_a_failed_match_or_row_is_traced_and_has_nothing_to_retry(place, capsys, body, culprit, advice):
    [id] = place.send("numbers", body)
    message, error = printed(place.ask(TraceRequest(id)), capsys).splitlines()
    assert body in message and f"in {culprit}: " in error
    assert len(place.ask(HistoryRequest("numbers", failed_only=True))) == 1
    for request in (RetryRequest([id]), RetryRequest(queue="numbers")):
        answer = printed(place.ask(request), capsys)
        assert answer.startswith("cannot retry") and culprit in answer and advice in answer
