"""A list of callers is checked, and can change while the application runs and between its runs."""

from demaq.gateways.web import caller_files
from demaq.tools.up.caller_lists import link_caller_lists
from planner.deploy.apply import apply, difference
from planner.planning import write_plan
from tests.demaq.gateways.callers.calling import as_ann, as_bob, desk_in, greeted, lines
from tests.demaq.gateways.running import embedded, on_kafka
from tests.support.commands import run
from tests.support.waiting import eventually
from topology.kafka.deployment import find_deployment
from topology.plans.folder import PlanFolder


def test_a_running_gateway_follows_the_file(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(caller_files, "POLL_SECONDS", 0.02)
    app, file = desk_in(tmp_path), tmp_path / "callers.txt"
    with embedded(app, tmp_path / "data") as running:

        def admits(*expected):
            return eventually(lambda: (greeted(running, as_ann()), greeted(running, as_bob())) == expected)

        assert admits("ann", "bob")
        file.write_text(f"eve hunter2\n{lines()['bob']}")
        assert admits(401, "bob")
        file.unlink()
        assert admits(503, 503)
        file.write_text(f"{lines()['ann']}cy CN=cy")
        assert admits("ann", 401)
    assert "bad lines admit nobody: line 1 has neither" in caplog.text and "hunter2" not in caplog.text
    assert "cannot be read" in caplog.text and "start it with --tls-client-ca" in caplog.text

    file.write_text(lines()["bob"])
    with embedded(app, tmp_path / "data", {"nobody": lines()["ann"].strip()}) as running:
        assert (greeted(running, as_ann()), greeted(running, as_bob())) == (401, "bob")
        assert running.post("/queues/locked", "<a/>", as_ann()).status == 202


def test_on_kafka_a_new_list_needs_no_migration(tmp_path, bootstrap):
    with on_kafka(desk_in(tmp_path / "desk"), tmp_path, bootstrap) as running:
        deployed, key = running.deployed, {"Idempotency-Key": "k"}
        assert [greeted(running, key | caller) for caller in (as_ann(), as_bob(), as_ann())] == ["ann", "bob", "ann"]
        assert len(running.settled("asks")) == 2
        noted = running.post("/queues/asks", "<ask>note</ask>", as_ann() | {"X-Trace": "7"})
        assert (noted.root.get("trace"), noted.headers["X-Note"]) == ("7", "note")
        assert running.post("/queues/orders", "[1.10]", {}).body.strip() == b"[1.10]"

        epoch = find_deployment(deployed.cluster, deployed.name).plan.epoch
        deployed.app_file.with_name("callers.txt").write_text(lines()["bob"])
        write_plan(deployed.app_file, deployed.plan_folder)
        apply(difference(PlanFolder(deployed.plan_folder), deployed.cluster, {}), deployed.cluster)
        eventually(lambda: greeted(running, as_ann()) == 401)
        assert (greeted(running, as_bob()), find_deployment(deployed.cluster, deployed.name).plan.epoch) == (
            "bob",
            epoch,
        )


def test_the_plan_of_up_follows_the_source(tmp_path):
    app = desk_in(tmp_path / "desk")
    write_plan(app, tmp_path / "plan")
    link_caller_lists(app, PlanFolder(tmp_path / "plan"))
    app.with_name("callers.txt").write_text(lines()["bob"])
    assert [file.read_text() for file in (tmp_path / "plan").rglob("callers.txt")] == [lines()["bob"]]
    write_plan(app, tmp_path / "plan")
    assert app.with_name("callers.txt").read_text() == lines()["bob"]


def test_check_names_the_bad_line_and_refuses_a_token_beside_callers(tmp_path):
    (tmp_path / "callers.txt").write_text("# partners\nacme hunter2\n")
    (tmp_path / "app.dq").write_text("""
        declare variable $token external := "t";
        declare variable $callers external := "elsewhere.txt";
        create queue a kind incoming mode persistent interface "http" callers "callers.txt";
        create queue b kind incoming mode persistent interface "soap" callers $callers token $token;
    """)
    said = run("demaq", "check", tmp_path / "app.dq", status=1).stderr
    assert "the callers of a cannot be used: line 2" in said and "hunter2" not in said
    assert "the token of b cannot stand beside callers" in said
