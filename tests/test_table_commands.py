"""`cgmmd fit`, `cgmmd sample` and `run --data`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cgmmd
from benchmarks.cli import main
from cgmmd.tables import drawing

TABLES = {
    "abalone.data": "8",
    "ENB2012_data.xlsx": "Y1,Y2",
    "penguins-raw.csv": "Body Mass (g)",
    "penguins.csv": "body_mass_g",
    "winequality-red.csv": "quality,alcohol",
    "winequality-white.csv": "quality",
    "yacht_hydrodynamics.data": "6",
}


def command(text, *more):
    return main([*text.split(), *map(str, more)])


@pytest.fixture(autouse=True)
def shops(tmp_path, monkeypatch):
    """shops.csv, in which visits are 100 more in the port, and cost is 1000 times the size."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.choice(["port", "hill"], 200), "size": rng.random(200)})
    frame["visits"] = 100 * (frame.shop == "port") + rng.poisson(2, 200)
    frame["cost"] = 1000 * frame["size"] + rng.normal(size=200)
    frame.to_csv("shops.csv", index=False)
    Path("new.csv").write_text("extra;SIZE;Shop\nx;0,25;port\ny;0,75;hill\n")

    return frame


@pytest.fixture
def model():
    assert command("fit shops.csv --target visits,cost --preset smoke --out model") == 0


@pytest.mark.usefixtures("model")
class TestSample:
    def test_draws_follow_their_rows_in_the_original_units(self):
        assert command("sample model new.csv -n 500 --seed 3 --out draws.csv") == 0

        draws, query = pd.read_csv("draws.csv"), pd.DataFrame({"shop": ["port", "hill"]})
        direct = cgmmd.load("model").sample(query.assign(size=[0.25, 0.75]), 500, seed=3)
        means = draws.groupby("row").mean()

        assert list(draws) == ["row", "draw", "visits", "cost"]
        assert draws.draw.tolist() == [*range(500)] * 2
        assert (draws.visits.dtype, draws.visits.min()) == (np.int64, 0)
        assert means.visits.tolist() == pytest.approx([102, 2], abs=1)
        assert means.cost.tolist() == pytest.approx([250, 750], abs=2)
        assert draws.iloc[:, 2:].to_numpy() == pytest.approx(direct.reshape(-1, 2))

    def test_quantiles_are_those_of_the_row_alone(self):
        command("sample model new.csv --quantiles 0.05,0.5,0.95 --out quantiles.csv")
        found = pd.read_csv("quantiles.csv")
        alone = cgmmd.load("model").quantiles(["hill", 0.75], [0.05, 0.5, 0.95], seed=0)

        assert found.columns[:3].tolist() == ["row", "visits_q0.05", "visits_q0.5"]
        assert found.iloc[1, 1:].tolist() == alone[0].T.ravel().tolist()

    @pytest.mark.parametrize("n", [3, 25])
    def test_blocks_cover_every_draw_once(self, monkeypatch, shops, n):
        monkeypatch.setattr(drawing, "BLOCK_VALUES", 20)
        shops[:7].assign(size=0.5).to_csv("new.csv")
        command("sample model new.csv --out draws.csv -n", n)
        draws = pd.read_csv("draws.csv")

        assert draws[["row", "draw"]].values.tolist() == [
            [i, j] for i in range(7) for j in range(n)
        ]
        assert draws.cost.is_unique
        assert ((draws.visits > 50) == (shops.shop[draws.row] == "port").values).all()

    @pytest.mark.parametrize(
        ("query", "words", "message"),
        [
            ("size\n1", "", "['shop'] are missing"),
            ("size;shop\n1,250;port", "", "--decimal"),
            ("size,shop\n1,port", "--keep shp", "Did you mean 'shop'"),
            ("size,shop\n1,port", "--out a.json.gz", "cannot end in .json"),
            ("size,shop\nbig,port", "", "'size', line 2, the value 'big'"),
            ("size,shop\n1,port", "-n 9999999999", "the limit is"),
            ("size,shop\n1,port", "-n 10 --quantiles 0.01", "too few"),
            ("size,shop\n1,port", "--out ./new.csv", "also an input"),
            ("size,shop\n1,port", "--out model", "also an input"),
            ("size,shop\n1,port", "--out .", "not a plain file"),
        ],
    )
    def test_a_refusal_changes_no_file(self, tmp_path, capsys, query, words, message):
        Path("new.csv").write_text(query)
        Path("draws.csv").write_text("earlier")
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}

        assert command(f"sample model new.csv --out draws.csv {words}") == 2
        assert message in capsys.readouterr().err
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    @pytest.mark.parametrize("end", ["", ".gz", ".bz2", ".xz", ".zip"])
    def test_kept_columns_are_copied_as_they_are_spelt(self, end):
        Path("new.csv").write_text("id,size,shop,cost\n007,0.5,port,-1.50\n=A1,0.5,hill,\n")

        assert command(f"sample model new.csv -n 2 --keep ID,cost --out o.csv{end}") == 0

        draws = pd.read_csv(f"o.csv{end}", dtype=str, keep_default_na=False)

        assert list(draws) == ["row", "id", "cost_given", "draw", "visits", "cost"]
        assert draws.id.tolist() == ["007", "007", "'=A1", "'=A1"]
        assert draws.cost_given.tolist() == ["-1.50", "-1.50", "", ""]

    def test_kept_identifiers_keep_every_digit_and_a_total_may_be_a_row(self):
        rows = [{"shop": "port", "size": 0.5, "id": 2**60 + 1}, {"shop": "Total", "size": 0.2}]
        Path("new.json").write_text(json.dumps(rows))
        Path("new.csv").write_text('shop,size,id\nport,0.500,"1,2"\nTotal,0.2,"a, ""b"""\n')

        for name, kept in (("new.json", [str(2**60 + 1), ""]), ("new.csv", ["1,2", 'a, "b"'])):
            command(f"sample model {name} --keep id --out o.csv")
            draws = pd.read_csv("o.csv", dtype={"id": str}, keep_default_na=False)

            assert draws.id.tolist() == kept
            assert draws.cost[0] == pytest.approx(500, abs=10)

    @pytest.mark.parametrize("flags", ["-n 2000", "--quantiles 0.05,0.95"])
    def test_what_training_never_saw_is_averaged_over(self, shops, capsys, flags):
        def outputs(*rows):
            Path("new.csv").write_text("\n".join(["size,shop", *rows, "0.5,hill"]))
            command(f"sample model new.csv --out o.csv {flags}")
            return [own for _, own in pd.read_csv("o.csv").groupby("row")]

        shop, size, known = outputs("0.5,dale", ",port")

        assert capsys.readouterr().err.count("1 of 3 rows have what training never saw") == 2
        assert known.equals(outputs("0.5,port", "0.5,port")[2])

        if "quantiles" in flags:
            assert shop["visits_q0.05"].item() < 5 < 100 < shop["visits_q0.95"].item()
        else:
            assert (shop.visits > 50).mean() == pytest.approx(
                (shops.shop == "port").mean(), abs=0.04
            )
            assert (shop.cost.std() < 5, size.visits.min() > 90) == (True, True)
            assert size.cost.std() == pytest.approx(shops.cost.std(), rel=0.05)

    def test_a_request_to_end_leaves_no_part_of_a_file(self, tmp_path, monkeypatch):
        monkeypatch.setattr(drawing, "write_csv", lambda *_: signal.raise_signal(signal.SIGTERM))

        assert command("sample model new.csv --out draws.csv.gz") == 130
        assert {path.name for path in tmp_path.iterdir()} == {"shops.csv", "new.csv", "model"}

    def test_a_full_disk_leaves_no_part_of_a_file(self, tmp_path, monkeypatch):
        def write(table, file, options):
            file.write(b"0,0,1")
            raise OSError("No space left on device")

        monkeypatch.setattr(drawing, "write_csv", write)

        assert command("sample model new.csv --out draws.csv") == 2
        assert {path.name for path in tmp_path.iterdir()} == {"shops.csv", "new.csv", "model"}


def test_fit_keeps_its_input_and_counts_dropped_rows(shops, capsys):
    shops.assign(cost=shops.cost.where(shops.index >= 7)).to_csv("shops.csv", index=False)
    os.link("shops.csv", "link")

    assert command("fit shops.csv --target cost --out link") == 2
    assert command("fit shops.csv --target cost --method marginal --out model") == 0
    assert "note: 7 of 200 rows are dropped" in capsys.readouterr().err
    assert cgmmd.load("model").n_train == 193


def test_without_a_header_a_query_may_have_the_targets_or_not(shops):
    shops[["cost", "size", "visits"]].to_csv("all.csv", index=False, header=False)
    shops[["size", "visits"]].to_csv("some.csv", index=False, header=False)
    command("fit all.csv --target 0 --ignore 2 --preset smoke --out model")

    for name in ("all", "some"):
        assert command(f"sample model {name}.csv --out draws.csv") == 0
        assert pd.read_csv("draws.csv")["0"].tolist() == pytest.approx(shops.cost, abs=10)


@pytest.mark.parametrize(
    ("table", "words", "query", "expected"),
    [
        ("a,y\n1,0\n3,0\n-999.0,9\n", "--missing -999", 'a\n-999\n""\n1\n', [9, 9, 0]),
        ("a,y\n13/01/2020,0\n15/06/2020,9\n", "", "a\n01/06/2020\n", [9]),
        ("a,y\n06/01/2020,0\n08/06/2020,9\n", "--dates dmy", "a\n01/06/2020\n", [9]),
        ("a;y\n4,25;0\n4.250;9\n", "", "a\n4.250\n", [9]),
        ("a;y\n4.000;0\n4.250;9\n", "--decimal ,", "a\n4.250\n", [9]),
        ("a;y\n4,25;0\n4.250;9\n", "", "a\n4.25\n", [0]),
        ("a,y\n13/01/55,0\n13/01/99,9\n", "", "a\n13/01/55\n", [0]),
        ("zip,y\n02134,0\n10001,9\n", "", "zip\n2134\n", [0]),
        ("a,y\n1,0\n2,0\n-999,9\n3,0\n", "", "a\n-999\nNA\n", [9, 9]),
        ("0,1,0.5\n1,1,9.5\n", "", "0,1\n1,1\n", [0.5, 9.5]),
        ("red,aa,0.5\nblue,bb,9.5\n", "", "blue,bb\n", [9.5]),
        ("red,1,0.5\nblue,1,9.5\n", "", "blue,\nred,1\n", [9.5, 0.5]),
        ("1,2,3\n5,0,0.5\n7,0,9.5\n", "--header 1 --bounds -1:10", "1,2\n7,0\n", [9.5]),
    ],
)
def test_a_small_query_is_read_as_the_training_file_was(table, words, query, expected):
    Path("table.csv").write_text(table + "".join(table.splitlines(keepends=True)[-2:]) * 30)
    Path("new.csv").write_text(query)
    command(f"fit table.csv --target -1 --method quantile_forest --out model {words}")

    assert command("sample model new.csv --quantiles 0.5 --out out.csv") == 0
    assert pd.read_csv("out.csv").iloc[:, 1].tolist() == pytest.approx(expected)


def test_every_format_gives_the_same_draws_and_fit_prints_its_schema(shops, capsys):
    shops.assign(open=shops.visits % 2 == 0).round(6).to_csv("t.csv", index=False)
    frame, outputs = pd.read_csv("t.csv"), set()
    frame.to_csv("t.zip", index=False)
    frame.to_feather("t.feather")
    frame.to_json("t.jsonl", orient="records", lines=True)

    for name in ("t.csv", "t.zip", "t.feather", "t.jsonl"):
        command(f"fit {name} --target cost,open --method regression --preset smoke --out model")
        command(f"sample model {name} --out o.csv")
        outputs.add(Path("o.csv").read_text())

    assert len(outputs) == 1
    assert capsys.readouterr().out.count("  shop: category\n  size: number\n  visits: number") == 4


def test_a_sparse_matrix_gives_the_draws_of_a_dense_one():
    x = sparse.random_array((60, 5), density=0.3, rng=0)
    y = x.sum(axis=1) + np.sin(np.arange(60))
    draws = [
        cgmmd.make("cgmmd", preset="smoke").fit(own, y).sample(own, seed=0)
        for own in (x, sparse.csr_matrix(x), x.toarray())
    ]

    assert np.array_equal(draws[0], draws[2])
    assert np.array_equal(draws[1], draws[2])


def test_names_stay_text(shops):
    name = "=1+1|<b>&_$"
    shops.rename(columns={"cost": name}).to_csv("shops.csv", index=False)
    command("fit shops.csv --method marginal --out model --target", name)
    command("sample model shops.csv --out draws.csv")
    command("run --jobs 0 --data shops.csv --methods marginal --preset smoke --target", name)

    assert pd.read_csv("draws.csv").columns[-1] == "'" + name
    assert r"=1+1\|\<b\>\&\_\$" in Path("reports/local/report.md").read_text(encoding="utf-8")


def test_a_changed_file_is_scored_again(shops, capsys):
    for frame in (shops, shops, shops.assign(cost=shops.cost**2)):
        frame.to_csv("shops.csv", index=False)
        assert command("run --jobs 0 --data shops.csv --target cost --methods quantile_forest") == 0

    assert ["reused" in line for line in capsys.readouterr().err.splitlines()] == [0, 1, 0]

    shops.to_csv("shops.csv", index=False)
    command("run --jobs 0 --data shops.csv --target cost --methods marginal --first-seed 1")
    newer, older = Path("reports/local/report.md").read_text("utf-8").split("## ")[-5:-3]

    assert "| quantile_forest" not in newer
    assert "older data" in older


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", TABLES)
def test_a_real_table_goes_through_all_three_commands(name):
    path, target = Path(os.environ["CGMMD_DATA"], "tables", name), ("--target", TABLES[name])

    assert command("run --jobs 0 --preset smoke --data", path, *target) == 0
    assert command("fit --preset smoke --out model", path, *target) == 0
    assert command("sample model --out draws.csv -n 2", path) == 0

    scores = pd.read_csv("results/local/scores.csv").set_index(["metric", "method"]).value

    assert {"energy_score", "coverage_90", "ecmmd", "ecmmd_pvalue", "joint_c2st"} < {
        *scores.index.levels[0]
    }
    assert scores["crps", "quantile_forest"] < scores["crps", "marginal"]
    assert np.isfinite(pd.read_csv("draws.csv")).all(axis=None)


@pytest.mark.slow
@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", [name for name in TABLES if "penguins" not in name])
def test_cgmmd_is_calibrated_and_as_sharp_as_its_rivals(name):
    path, target = f"$CGMMD_DATA/tables/{name}", TABLES[name]
    words = "run --seeds 5 --methods cgmmd,engression,quantile_forest --target"
    command(words, target.removesuffix(",alcohol"), "--data", path)
    means = pd.read_csv("results/local/scores.csv").groupby(["metric", "method"]).value.mean()

    assert 0.85 <= means["coverage_90", "cgmmd"] <= 0.95
    assert means["crps", "cgmmd"] < means["crps", "engression"]
    assert means["crps", "cgmmd"] <= 1.05 * means["crps", "quantile_forest"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Peak memory has other units elsewhere.")
def test_memory_follows_the_size_of_the_input_and_not_of_the_output(shops):
    def megabytes(words):
        script = "import sys, benchmarks.cli; assert not benchmarks.cli.main(sys.argv[1:]);"
        script += "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) >> 10)"
        return int(
            subprocess.check_output([sys.executable, "-c", script, *words.split()]).split()[-1]
        )

    def fit(rows):
        shops.sample(rows, replace=True, random_state=0).to_csv("big.csv", index=False)
        return megabytes("fit big.csv --target cost --preset smoke --out model")

    base, large = fit(10_000), fit(1_000_000)
    Path("new.csv").write_text("shop,size,visits\nport,0.5,100")
    few, many = (megabytes(f"sample model new.csv -n {n} --out o.csv") for n in (2**21, 2**24))

    assert large - base < 15 * os.path.getsize("big.csv") / 2**20
    assert many - few < 50


def test_labels_keep_their_spelling_and_a_gap_is_none_of_them(capsys):
    grades = ["Good", "Good", "good ", "=Bad", "NA", ""] * 30
    pd.DataFrame({"size": np.arange(180) / 7, "grade": grades, "term": [12, 36] * 90}).to_csv(
        "t.csv"
    )

    assert command("fit t.csv --target grade,term --method marginal --out model") == 0
    assert command("sample model t.csv -n 9 --out draws.csv") == 0
    assert command("sample model t.csv --quantiles 0.9 --out quantiles.csv") == 0

    printed, notes = capsys.readouterr()
    drawn = pd.read_csv("draws.csv").grade.value_counts(normalize=True).to_dict()

    assert "  grade: labels =Bad, Good\n  term: levels 12, 36\n" in printed
    assert "60 of 180 rows are dropped" in notes
    assert drawn == pytest.approx({"Good": 0.75, "'=Bad": 0.25}, abs=0.05)
    assert [*pd.read_csv("quantiles.csv")] == ["row", "term_q0.9"]


@pytest.mark.parametrize(
    ("flag", "line"),
    [("--kind real", "real numbers"), ("--kind Visits=labels", "labels 0, 1,")],
)
def test_a_flag_overrides_a_targets_kind(flag, line, capsys):
    assert command(f"fit shops.csv --target shop,visits {flag} --preset smoke --out model") == 0
    assert f"  shop: labels hill, port\n  visits: {line}" in capsys.readouterr().out


def test_a_table_of_labels_is_ranked(capsys):
    assert command("run --data shops.csv --target shop --preset smoke --jobs 0") == 0
    assert "brier" in capsys.readouterr().out
