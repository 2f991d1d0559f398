import importlib
import json

import pytest

BINARY = "id,label,score,site\na,0,.1,x\nb,1,.8,x\nc,1,.4,x\nd,0,.2,y\ne,1,.7,y\nf,0,.9,y\n"
ANIMALS = "label,{0}dog,{0}cat,{0}owl\ncat,.2,.7,.1\ndog,.6,.3,.1\nowl,.5,.1,.4\nowl,.1,.1,.8\n"
RANKED = "query,item,relevant,score\n" + "".join(f"q,d{n},{int(n == 5)},{10 - n}\n" for n in range(1, 7))
ERRORS = "Actual;Predicted\n10;11,0\n20;19,0\n30;31,0\n40;50,0\n"


@pytest.fixture
def run(cli, tmp_path):
    def run(command, content, *flags, name="table.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return cli(command, tmp_path / name, *flags)

    return run


def test_classify_has_three_parts(run):
    document = run("classify", BINARY, "--group", "Site", "--json").document
    assert (document["metrics"]["roc_auc"], document["baseline"]["roc_auc"]) == (pytest.approx(2 / 3), 0.5)
    assert [group["metrics"]["roc_auc"] for group in document["groups"].values()] == [1, 0.5]
    assert [row["id"] for row in document["worst"]] == ["f", "c"]
    text = run("classify", BINARY, "--group", "site", "--target-recall", 1).stdout
    assert all(part in text for part in ("always 0", "By group", "Most confident mistakes", "recall >= 1"))


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("score_", []),
        ("Prob ", []),
        ("", []),
        ("m:", ["--score-prefix", "m:"]),
        ("m", ["--score", "mcat,mdog,mowl", "--classes", "cat,dog,owl"]),
    ],
)
def test_a_column_of_scores_for_each_class(run, header, flags):
    metrics = run("classify", ANIMALS.format(header), "--json", *flags).document["metrics"]
    assert (metrics["top1_accuracy"], metrics["top2_accuracy"]) == (0.75, 1)


def test_lists_of_scores(run):
    lines = "\n".join(json.dumps({"label": label, "scores": [0.5, 0.3, 0.2]}) for label in (0, 0, 1, 2))
    assert run("classify", lines, "--json", name="t.jsonl").document["metrics"]["top2_accuracy"] == 0.75


def test_a_score_column_can_name_its_class(run):
    outcome = run("classify", "label,prob_ham\nham,.9\nspam,.2\n", "--json")
    assert (outcome.document["positive"], outcome.document["metrics"]["roc_auc"]) == ("ham", 1)
    assert outcome.warning_codes == []


def test_fractions_under_the_name_prediction_are_scores(run):
    document = run("classify", BINARY.replace("score", "prediction"), "--json").document
    assert document["metrics"]["roc_auc"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("extra", ["confidence", "weight"])
def test_columns_that_are_left_out_are_named(run, extra):
    outcome = run("classify", f"truth,pred,{extra}\na,a,.9\nb,b,.8\nc,c,.7\n", "--json")
    assert (outcome.warning_codes, outcome.document["metrics"]["accuracy"]) == ([], 1)
    assert any(f"{extra!r} is not used" in each.get("note", "") for each in outcome.document["reading"])


def test_101_classes_fit_on_a_page(run):
    rows = "".join(f"c{n},c{n}\nc{n},c{n if n > 20 else 100}\n" for n in range(101))
    lines = run("classify", "truth,prediction\n" + rows).stdout.splitlines()
    assert len(lines) < 70 and max(map(len, lines)) <= 110


def test_labels_stay_text(run):
    text = run("classify", "truth,pred\n\x1b[31m,[bold]\n[bold],[bold]\n猫,猫\n").stdout
    assert "\x1b" not in text and "[bold]" in text and "猫" in text


def test_rank(run):
    assert run("rank", RANKED, "--json", "-k", "5").document["metrics"]["mrr"] == 0.2
    assert run("rank", RANKED.replace("score", "rank"), "--json").document["metrics"]["mrr"] == 0.5
    assert "random order" in run("rank", RANKED).stdout
    assert run("rank", RANKED, "--json", "--scenario", "video-retrieval").document["headline"] == ["map"]


def test_regress(run):
    outcome = run("regress", ERRORS, "--tolerance", 8, "--json", "--require", "mae<3")
    metrics = outcome.document["metrics"]
    assert (outcome.status, metrics["mae"], metrics["beyond_tolerance"]) == (1, 3.25, 0.25)
    assert outcome.document["outliers"] == [4]
    assert "5.074" in run("regress", ERRORS).stdout


def test_a_forecast_is_put_in_order_of_its_dates(run):
    rows = "date,y,yhat\n2024-01-03,7,7\n2024-01-01,1,1\n2024-01-02,3,4\n"
    flags = ("--scenario", "forecasting", "--json")
    assert run("regress", rows, *flags).document["last_value_baseline"]["mae"] == 3
    unreadable = rows.replace("-", "/")
    assert "[time-order]" in run("regress", unreadable, *flags).stderr
    as_listed = run("regress", unreadable, *flags, "--accept", "time-order")
    assert as_listed.document["last_value_baseline"]["mae"] == 4


@pytest.mark.parametrize(
    ("command", "content", "flags", "message"),
    [
        ("classify", "a,b\n1,2\n", [], "--truth"),
        ("classify", "label,b\n1,2\n", [], "--prediction or --score"),
        ("classify", "label,pred\n", [], "no rows"),
        ("classify", "label,pred\n1,1\n\n0,\n", [], "line 4: 'pred' has no value"),
        ("classify", "label,pred,w\n1,1,1\n0,0,-1\n", ["--weight", "w"], "line 3: 'w' is negative"),
        ("classify", "label,p_0,p_1\ncat,.4,.6\ndog,.5,.5\n", [], "--classes"),
        ("classify", ANIMALS.format("p_"), ["--classes", "cat,dog,owl"], "another order"),
        ("classify", "label,p_ill\nill,.9\nwell,.1\nWell,.2\n", [], "'Well', 'ill', 'well'"),
        ("classify", BINARY, ["--group", "place"], "no column 'place'"),
        ("rank", "relevant,score\n1,2\n", [], "--query"),
        ("regress", "y,pred\n1,nan\n", [], "line 2"),
        ("regress", "y,pred\n1,2\n", ["--prediction", "y"], "cannot be both"),
    ],
)
def test_bad_input(run, command, content, flags, message):
    outcome = run(command, content, *flags)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert message in outcome.stderr


@pytest.mark.parametrize(
    ("command", "package"), [("classify", "classification"), ("rank", "ranking"), ("regress", "regression")]
)
def test_commands_offer_every_scenario(command, package):
    offered = importlib.import_module(f"detectval.cli.{command}")._SCENARIOS
    assert offered == tuple(importlib.import_module(f"detectval.{package}._evaluate").SCENARIOS)


@pytest.mark.parametrize(
    ("rows", "warned"),
    [
        ("a;b,a;b\nb;c,a;c", True),
        ("cat,cat;fox\ndog,dog", True),
        ('"1,3","3,1"\n1,1\n3,3', True),
        ('"[0, 1, 0]","[0, 1, 0]"\n"[1, 0, 0]","[0, 1, 1]"', True),
        ("animal|cat,animal|cat\nanimal|dog,plant|oak", False),
    ],
)
def test_several_labels_in_a_cell_are_named_as_the_cause(cli, tmp_path, rows, warned):
    (tmp_path / "t.csv").write_text(f"y_true,y_pred\n{rows}")
    assert ("several labels" in cli("classify", tmp_path / "t.csv").stderr) == warned


@pytest.mark.parametrize("row", ["Σ,60,63", "Total (3 rows),60,63", "Count,3,3"])
def test_a_summary_under_another_name_is_refused(cli, tmp_path, row):
    (tmp_path / "t.csv").write_text(f"id,y_true,y_pred\na,10,11\nb,20,19\nc,30,33\n{row}", "utf-8")
    assert "line 5 is a row of totals" in cli("regress", tmp_path / "t.csv").stderr


@pytest.mark.parametrize(("row", "status"), [("60,63", 2), ("60,65", 0)])
def test_a_sum_without_a_name_stops(run, row, status):
    table = f"y_true,y_pred\n10,11\n20,19\n30,33\n{row}"
    assert run("regress", table).status == status
    assert run("regress", table, "--json", "--accept", "row-of-sums").document["count"] == 4


def test_label_sets_in_cells_stop(run):
    table = "id,y_true,y_pred\n0,cat,cat\n1,cat;dog,dog;cat\n2,dog,dog\n3,dog;fox,dog\n"
    outcome = run("classify", table, "--json")
    assert outcome.status == 2 and "several labels" in outcome.stderr
    assert (
        run("classify", table, "--json", "--accept", "several-labels").document["metrics"]["accuracy"] == 0.5
    )


def test_the_reading_names_the_columns_and_who_chose_them(run):
    document = run("classify", "mine,prob_ham\nham,.9\nspam,.2\n", "--truth", "mine", "--json").document
    assert [(each["question"], each["answer"], each["by"]) for each in document["reading"]] == [
        ("truth", "mine", "user"),
        ("score", "prob_ham", "file"),
        ("positive", "ham", "file"),
        ("threshold", "0.5", "default"),
        ("scenario", "balanced", "default"),
    ]


def test_no_gate_passes_at_an_arbitrary_threshold(run, tmp_path):
    percent = BINARY.replace(",.", ",1")
    assert run("classify", percent, "--require", "recall>=0.7", "--html", tmp_path / "page.html").status == 1
    assert run("classify", percent, "--require", "roc_auc>=0.6").status == 0


def test_labels_that_were_printed_as_tensors(cli, tmp_path):
    (tmp_path / "t.csv").write_text("y_true,y_pred\ntensor(1),1\ntensor(0),0")
    assert cli("classify", tmp_path / "t.csv", "--json").document["metrics"]["accuracy"] == 1
