import json


def survey(command, tmp_path, variables, *words, status=0):
    result = command("-m", "offload", "survey", "--small", *words, status=status, **variables)
    return result, json.loads((tmp_path / "offload-survey.json").read_text())


def test_a_survey_times_and_tests_a_device(command, tmp_path, backend_environment):
    names = ("--only", "sum", "stencil", "test_queues")
    result, report = survey(command, tmp_path, backend_environment("cuda"), *names)
    assert "1 of 1 modules of tests passed on cuda:0" in result.stdout
    assert [(b["name"], b["is_right"]) for b in report["benchmarks"]] == [
        ("sum", True),
        ("stencil", True),
    ]
    assert report["device"]["arch"] == "sm_90"
    assert "versions" in report["doctor"]


def test_what_fails_or_is_late_is_in_the_report(command, tmp_path, backend_environment):
    faulty = backend_environment("cuda") | {"STANDIN_FAULT": "wait"}
    _, report = survey(command, tmp_path, faulty, "--only", "test_queues", status=1)
    assert report["tests"][0]["state"] == "failed"
    assert "orders_two_queues" in report["tests"][0]["log"]
    _, report = survey(command, tmp_path, faulty, "--minutes=0", status=1)
    assert {module["state"] for module in report["tests"]} == {"unfinished"}
    assert {found["error"] for found in report["benchmarks"]} == {"unfinished"}
