"""The benchmarks at toy sizes: that they run and agree with their peers, not how fast they are."""

import importlib
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

from speaker_lattice.analysis import Workspace, fit_map
from support.cells import pair_of, shifted_arrays
from support.dense import BENCHMARKS
from support.shared import SHARED, needs_shared
from support.tiny import CORPUS, corpus_texts, tiny_tokenizer

ON_A_BARE_HOST = """
import sys
absent = "deltalake duckdb great_expectations himalaya polars prefect pyarrow pydantic sklearn"
sys.modules.update(dict.fromkeys(absent.split()))
import agreement, all_units, attention, capture, gpu, gpu_checks, growth, ladder, pooled
import speaker_lattice.models.timing, speaker_lattice.tasks.fit_timing
print(sys.modules["speaker_lattice"].__file__)
"""


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setattr(importlib.import_module("measure"), "matmul_rate", lambda *_: 1e9)  # it takes seconds
    return importlib.import_module


def test_the_gpu_benchmarks_load_from_a_bare_checkout(tmp_path):
    for folder in ("analysis", "models", "study", "tasks", "benchmarks"):
        shutil.copytree(BENCHMARKS.parent / folder, tmp_path / folder)
    for name in ("__init__.py", "errors.py"):
        shutil.copy(BENCHMARKS.parent / name, tmp_path)
    output = subprocess.check_output(
        [sys.executable, "-c", ON_A_BARE_HOST], cwd=tmp_path / "benchmarks", text=True
    )
    assert output.strip() == str(tmp_path / "__init__.py")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ladder", "--n 50 --d 64 --literal-folds 1"),
        ("capture", "--shrink 64 --rows 2 --tokens 30 --layer 2"),
    ],
)
def test_a_benchmark_agrees_with_its_peer(benchmark, name, arguments, monkeypatch, capsys):
    module = benchmark(name)
    monkeypatch.setattr(module, "REPEATS", 1, raising=False)
    module.main(arguments.split())
    [gap] = [line.split()[-1] for line in capsys.readouterr().out.splitlines() if line.startswith("largest")]
    assert float(gap) < 1e-5


def test_the_pooled_benchmark_times_both_fits(benchmark, capsys):
    benchmark("pooled").main(["--identities=1", "--n=40", "--d=4"])
    timed = [line[:26].strip() for line in capsys.readouterr().out.splitlines() if line.endswith(" s")]
    assert timed == ["pooled, 3 cells", "joint readout, both ways"]


def test_the_gpu_command_writes_one_table_and_goes_on_after_a_failure(benchmark, monkeypatch, tmp_path):
    gpu, checks = benchmark("gpu"), benchmark("gpu_checks")
    faulty = {
        "too far": lambda _: (checks.largest_gap([1.0, None], [1.0, 2.0]), 1e-4),
        "raises": lambda _: 1 / 0,
    }
    monkeypatch.setattr(checks, "CHECKS", faulty | {"vectors": checks.captured_vectors})
    toys = {
        "all_units --sample 12": "all_units --sample 1 --rows 50 --d 24",
        "attention": "attention --rows 2 --steps 2 --tokens 20 --shrink 64",
    }
    small = [each._replace(command=toys[each.command]) for each in gpu.BENCHMARKS if each.command in toys]
    monkeypatch.setattr(gpu, "BENCHMARKS", small)
    assert gpu.main(["--device", "cpu", "--out", str(tmp_path / "gpu.md")]) == 1
    measured = [line.split(" | ")[2] for line in (tmp_path / "gpu.md").read_text().splitlines()[4:]]
    assert [text.split(":")[0] for text in measured] == [
        *("FAILED", "FAILED", "passed", "all of full's ladders", "capture")
    ]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_checks_pass(benchmark):
    results = {name: check(torch.device("cuda")) for name, check in benchmark("gpu_checks").CHECKS.items()}
    assert not [name for name, (found, limit) in results.items() if found > limit]


def test_fitting_from_python_imports_nothing_slow():
    command = [sys.executable, "python_fit.py", "--n=30", "--d=8", "--calls=1"]
    *_, call, imports = subprocess.check_output(command, cwd=BENCHMARKS, text=True).splitlines()
    assert "Is it the same map?" in call
    assert imports.split() == ["slow", "imports", "none"]


@needs_shared
def test_the_benchmarks_pairs_are_the_published_ones(benchmark):
    study_pairs = benchmark("study_pairs")
    published = study_pairs.listed_pairs(SHARED / "published" / "ladder.csv")
    assert len(published) == 126
    # The study's real user turn was a constant sentence.
    ours = {
        (p.model, *sorted(name.replace("real", "constant") for name in p.conditions))
        for p in study_pairs.standard_pairs(50)
    }
    assert {(pair.model, *pair.conditions) for pair in published} == ours


def test_the_census_counts_products_and_squares(benchmark):
    counts = benchmark("measure").census(lambda: torch.ones(7, 3, 4) @ torch.ones(4, 5))
    assert (counts.flops, counts.square) == (2 * 7 * 3 * 4 * 5, 4)


def test_himalaya_is_set_up_to_make_our_fit(benchmark):
    ladder, data = benchmark("ladder"), benchmark("activations").Activations(60, 80)
    x, y, device = data.context(), data.answer(), torch.device("cpu")
    ours = ladder.Cell(data.ids, x, y)
    fit = benchmark("ridge_libraries").fitters(device)["himalaya, numpy"]
    peer = fit(
        x.double().numpy(), y.double().numpy(), ladder.fold_labels(data.ids)[1], ladder.SETTINGS.lambdas
    )
    assert peer.predict(x.double().numpy()) == pytest.approx(fit_map(ours).predict(x), abs=1e-6)


def test_real_conversations_get_their_last_turn_as_the_target(benchmark):
    tokenizer = tiny_tokenizer()
    rows = benchmark("capture").real_rows(3, CORPUS, tokenizer)
    turns = {tokenizer.decode(tokens[slice(*slots["turn_mean"])]) for tokens, slots in rows}
    assert len(turns) == 3
    assert turns <= set(corpus_texts()[2::3])


def test_intervals_hold_the_mean_over_repeated_samples_and_test_rows_alone_would_not(benchmark, monkeypatch):
    intervals = benchmark("intervals")
    population, ceiling_and_rungs_4_and_9 = intervals.Population(60, 24, 0.7), [0, 4, 9]
    coverage, widths = (values[ceiling_and_rungs_4_and_9] for values in intervals.measure(population, 50))
    assert coverage.min() >= 0.92 and widths.max() <= 1.6
    monkeypatch.setattr(
        "speaker_lattice.analysis.inference.scores.by_fold", lambda folds, _, n: np.zeros((5, n))
    )
    monkeypatch.setattr("speaker_lattice.analysis.batteries.rung_effects._lambda_errors", lambda *_: 0)
    assert intervals.measure(population, 20)[1][[0, 9]].max() < 0.85


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        ("one map, on weak directions", "kept"),
        ("one map, source 1.5 times as noisy", "kept"),
        ("one map, 30% near-copies", "kept"),
        ("one map, 30% repeat a prompt", "kept"),
        ("one map, both answers from the target's contexts", "recoded"),
        ("0.85, massive direction", "changed"),
        ("0.7", "changed"),
        ("unrelated, massive dimension", "changed"),
        ("limit: equal answers, source's contexts shuffled", "no_signal"),
    ],
)
def test_a_quick_part_of_the_calibration(benchmark, ground, case, verdict):
    calibration = benchmark("calibration")
    verdicts, _ = calibration.measure(ground, calibration.CASES[case], 3, Workspace())
    assert verdicts.most_common(1)[0][0] == verdict
    assert not calibration.misses_target(calibration.CASES[case], verdicts, len(ground.ids))


@pytest.fixture(scope="module")
def ground():
    """Made-up contexts, since no test downloads a model."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        planted = importlib.import_module("planted")
    return planted.Ground(*pair_of(*shifted_arrays(n=100, d=200)), 100)


def test_the_calibration_names_a_missed_target(benchmark):
    calibration = benchmark("calibration")
    for case, wrong in (("one map", "changed"), ("0.85", "recoded"), ("0.7", "cannot_say")):
        verdicts = Counter({wrong: 11, "changed" if case == "0.7" else "cannot_say": 89})
        assert calibration.misses_target(calibration.CASES[case], verdicts, 200)


@pytest.mark.slow
def test_whole_commands_are_timed_beside_a_baseline(benchmark, capsys):
    benchmark("fixed_costs").main(["--baseline", str(BENCHMARKS.parent), "--repeats", "1"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 10 and lines[-1].startswith("new lake: now over baseline")
