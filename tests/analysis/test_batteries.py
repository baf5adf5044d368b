from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import ortho_group

from speaker_lattice.analysis import (
    FittedMap,
    Workspace,
    fit_cosines,
    fit_map,
    fit_readout,
    fit_structure,
    fit_sweep,
    overlap_null,
    subspace_overlap,
)
from speaker_lattice.analysis.resampling import shuffles
from support.cells import (
    LAMBDAS,
    QUICK,
    TALL,
    WIDE,
    golden_pair,
    noise_pair,
    pair_of,
    related_arrays,
    related_pair,
)
from support.dense import first_fold, literal, score

WITH_NULL = replace(QUICK, null_draws=10)


def cosine(a, b):
    return float((a * b).sum() / a.norm() / b.norm())


def erank(matrix):
    values = torch.linalg.svdvals(matrix)
    return float(values.sum() ** 2 / values.square().sum())


def shifted_by_rank_2(seed, directions):
    """Contexts that differ by a rank-2 map that writes along `directions` (2, d)."""
    rng, d = np.random.default_rng(seed), directions.shape[1]
    x, noise = rng.normal(size=(2, 200, d))
    return pair_of(x, x, x + x @ rng.normal(size=(d, 2)) @ directions + 0.01 * noise, x)


def test_alignment_clears_its_null_for_rotated_cells():
    rng = np.random.default_rng(0)
    x, W = rng.normal(size=TALL), rng.normal(size=(10, 10))
    x_turn, y_turn = ortho_group.rvs(10, size=2, random_state=0)
    fit = fit_cosines(*pair_of(x, x @ W, x @ x_turn, x @ W @ y_turn), WITH_NULL)
    assert [fit.aligned, fit.spectrum] == pytest.approx([1, 1])
    assert fit.aligned_null_high < 0.9
    assert abs(fit.raw) < 3 * fit.rotation_null_sd


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_alignment_of_independent_noise_lies_inside_its_null(shape):
    # One more draw falls outside the range of eight about a quarter of the time, so this looks at several.
    fits = [fit_cosines(*noise_pair(*shape, seed), WITH_NULL) for seed in range(12)]
    assert sum(fit.aligned_null_low <= fit.aligned <= fit.aligned_null_high for fit in fits) >= 6
    assert abs(np.mean([fit.aligned - fit.aligned_null_mean for fit in fits])) < 0.05


def test_the_closed_form_nulls_match_sampling():
    d, k = 8, 3
    turns = ortho_group.rvs(d, size=4000, random_state=0)
    overlaps = [subspace_overlap(turn[:k], np.eye(d)[:k]).overlap for turn in turns]
    assert (np.mean(overlaps), np.std(overlaps)) == pytest.approx(overlap_null(k, d), rel=0.04)

    W_S, W_T = torch.from_numpy(np.random.default_rng(0).normal(size=(2, d, d)))
    cosines = [cosine(a.T @ W_S @ b, W_T) for a, b in torch.from_numpy(turns).reshape(-1, 2, d, d)]
    assert np.mean(cosines) == pytest.approx(0, abs=0.01)
    assert np.std(cosines) == pytest.approx(fit_cosines(*noise_pair(40, d), QUICK).rotation_null_sd, rel=0.04)


def test_a_shared_readout_is_supported_and_a_changed_one_is_not():
    rng = np.random.default_rng(0)
    x_S, source_noise, target_noise = rng.normal(size=(3, *TALL))
    M, W, other = rng.normal(size=(3, 10, 10))
    shared, changed = (
        fit_readout(
            *pair_of(x_S, x_S @ W + 0.1 * source_noise, x_S @ M, x_S @ M @ readout + target_noise), QUICK
        )
        for readout in (W, other)
    )
    assert shared.r2["one_readout_ridge"] >= 0.9 * shared.r2["free"] > 0.8
    assert changed.r2["one_readout_ridge"] < 0 < 0.9 * changed.r2["free"] <= changed.r2["two_readouts_ridge"]
    assert (
        shared.cosine_with_free["one_readout_ridge"]
        > 0.9
        > 0.5
        > changed.cosine_with_free["one_readout_ridge"]
    )
    hits = [{row.predictor: row.accuracy_1 for row in fit.retrieval} for fit in (shared, changed)]
    assert hits[0]["one_readout_ridge"] > 0.9 > 0.3 > hits[1]["one_readout_ridge"]


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_readout_cosines_equal_dense_ones(shape):
    arrays = related_arrays(*shape, noise=0.5)
    (x_S, y_S, x_T, y_T), _, inner = first_fold(arrays)
    ends = (x_S, y_S), (x_T, y_T), (x_S, x_T), (y_S, y_T), (y_S, x_S)
    W_S, W_T, M, free, inverse = (literal.ridge(a, b, inner, LAMBDAS) for a, b in ends)
    (U, values, Vt), rank = torch.linalg.svd(W_S), round(erank(W_S))
    pseudo_inverse = Vt[:rank].T / values[:rank] @ U[:, :rank].T

    fit = fit_readout(*pair_of(*arrays), replace(QUICK, test_folds=1))
    assert fit.effective_rank == pytest.approx(erank(W_S))
    assert fit.cosine_with_free["two_readouts_ridge"] == pytest.approx(cosine(inverse @ M @ W_T, free))
    assert fit.cosine_with_free["one_readout_pinv_effective"] == pytest.approx(
        cosine(pseudo_inverse @ M @ W_S, free)
    )


def test_a_rank_2_shift_reads_rank_2_and_clears_its_null():
    fit = fit_structure(*golden_pair("rank_2_shift"), WITH_NULL)
    assert next(name for name, r2 in fit.r2.items() if r2 >= 0.9 * fit.r2["full"]) == "rank_2"
    assert fit.first_fold_r2["rank_2"] > 0.9 > 0.2 > fit.null_high["rank_2"]
    assert fit_structure(*noise_pair(*TALL), QUICK).r2["full"] < 0.02


@pytest.mark.parametrize("shape", [(30, 90), WIDE, TALL])
def test_structure_equals_dense_formulas(shape):
    arrays = related_arrays(*shape, noise=0.5)
    (a, _, b, _), (x, _, truth, _), inner = first_fold(arrays)
    identity, c = torch.eye(shape[1]), float((a * b).sum() / a.square().sum())
    strength = literal.choose_lambda(a, b - c * a, inner, LAMBDAS)
    C, M = literal.ridge_path(a, b - c * a)(strength), literal.ridge(a, b, inner, LAMBDAS)
    U, _, Vt = torch.linalg.svd(C)
    shift = torch.from_numpy(arrays[2] - arrays[0])[0] - (truth[0] - x[0])  # c0000 is the first test row
    paired = b[shuffles(len(a), 1, 42, Workspace())[0]]
    null_c = (a * paired).sum() / a.square().sum()
    null_C = literal.ridge_path(a, paired - null_c * a)(strength)

    fit = fit_structure(*pair_of(*arrays), replace(QUICK, null_draws=1, test_folds=1))
    assert [fit.scale, fit.correction_erank, fit.difference_erank] == pytest.approx(
        [c, erank(C), erank(M - identity)]
    )
    assert fit.distance_from_identity == pytest.approx(float((M - identity).norm() / M.norm()))
    assert fit.mean_shift_alignment == pytest.approx(float((Vt[:8] @ shift).abs().max() / shift.norm()))
    assert fit.null_mean["full"] == pytest.approx(score(null_c * x + x @ null_C, truth))
    assert fit.null_mean["rotation"] == pytest.approx(score(x @ literal.rot(a, paired), truth))
    for found, expected in (
        (fit.directions.input, U.T),
        (fit.directions.output, Vt),
        (fit.shuffled_directions.output, torch.linalg.svd(null_C)[2]),
    ):
        assert subspace_overlap(found, expected[:4].numpy()).overlap == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("basis", ["ambient", "reduced"])
def test_overlap_finds_shared_directions_only(basis):
    directions = ortho_group.rvs(40, random_state=0)
    first, alike, unlike = (
        fit_structure(
            *shifted_by_rank_2(seed, rows), replace(QUICK, basis=basis, test_folds=1)
        ).directions.output
        for seed, rows in enumerate([directions[:2], directions[:2], directions[2:4]])
    )
    assert first.shape == (32, 40)
    assert subspace_overlap(first[:2], alike).overlap > 0.9
    assert subspace_overlap(first[:2], unlike).overlap < overlap_null(2, 40)[0]
    assert subspace_overlap(first, alike[:, :30]) is None


def test_a_pure_translation_has_no_correction():
    x, y, _, _ = related_arrays(*WIDE)
    fit = fit_structure(*pair_of(x, y, x + 0.1, y), QUICK)
    assert fit.r2["translation"] == pytest.approx(1)
    assert (fit.correction_erank, len(fit.directions.output)) == (None, 0)


@pytest.mark.parametrize("side", ["context", "answer"])
def test_the_sweep_finds_the_side_and_rank_of_a_planted_change(side):
    rng = np.random.default_rng(0)
    x, axes = rng.normal(size=(200, 40)), ortho_group.rvs(40, random_state=0)
    W, shear = ortho_group.rvs(40, random_state=1), np.eye(40) + 6 * axes[:2].T @ axes[2:4]
    if side == "context":
        pair = pair_of(x @ shear, x @ shear @ W, x, x @ shear @ W)
    else:
        pair = pair_of(x, x @ W, x, x @ W @ shear)
    fit = fit_sweep(*pair, WITH_NULL)
    other = "answer" if side == "context" else "context"
    assert fit.r2[f"{side}_1"] < 0.9
    assert fit.r2[f"{side}_2"] > 0.9 > 0.5 > fit.r2[f"{other}_32"]
    assert fit.first_fold_r2[f"{side}_2"] > 0.9 > 0.5 > fit.null_high[f"{side}_2"]


def test_a_map_survives_conversion_to_tensors():
    source, target = related_pair(*WIDE)
    fitted = fit_map(source)
    tensors = fitted.to_tensors()
    assert all(value.is_contiguous() for value in tensors.values())
    np.testing.assert_allclose(
        FittedMap.from_tensors(tensors).predict(target.x), fitted.predict(target.x), atol=1e-12
    )
    with pytest.raises(ValueError, match="lacks x_mean"):
        FittedMap.from_tensors({})
    with pytest.raises(ValueError, match="shapes disagree"):
        FittedMap.from_tensors(tensors | {"outputs": tensors["outputs"][1:]})
    with pytest.raises(ValueError, match="the map reads 90"):
        fitted.predict(target.x[:, 1:])
    with pytest.raises(ValueError, match="at least 20 rows"):
        fit_map(source, rows=source.ids[:5])
