"""A verdict follows the results: each test plants MAEs in a real run."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from simfuse.paper.claims import FAILS, HOLDS, IN_PART, UNTESTED, judge_models, judge_predictors
from simfuse.paper.experiments import RESAMPLES
from simfuse.paper.published import TABLES

method, setting, experiment = pl.col("method"), pl.col("setting"), pl.col("experiment")

# A world in which every claim is true.
AS_CLAIMED = (
    pl.when(experiment == "figure2")
    .then((setting - pl.when(pl.col("item_limit").is_null()).then(0.6).otherwise(0.8)).abs())
    .when(experiment == "figure3")
    .then((setting - 50).abs() / 1000)
    .otherwise(method.replace_strict({"sf2": 0.1, "sf1": 0.2}, default=0.3) / pl.col("kept"))
)


def judged(results, mae):
    return judge_models(
        replace(
            results, runs=results.runs.with_columns(mae=mae, noise=np.zeros((len(results.runs), RESAMPLES)))
        )
    )


def verdicts(judgements, column=0):
    return {judgement.findings[column].verdict for judgement in judgements}


def test_every_claim_can_hold_and_every_claim_can_fail(results):
    holding, failing = judged(results, AS_CLAIMED), judged(results, 10 - AS_CLAIMED)
    assert verdicts(holding) == verdicts(holding, 1) == {HOLDS}
    assert verdicts(failing) == verdicts(failing, 1) == {FAILS}
    assert not any(judgement.changes for judgement in holding + failing)


def test_each_reading_is_judged_on_its_own_runs(results):
    unrestricted = pl.col("neighbours") == "unrestricted"
    judgements = judged(results, pl.when(unrestricted).then(10 - AS_CLAIMED).otherwise(AS_CLAIMED))
    assert (verdicts(judgements), verdicts(judgements, 1)) == ({HOLDS}, {FAILS})
    assert all(judgement.changes for judgement in judgements)


def test_one_lost_cell_on_one_seed_makes_a_claim_hold_in_part(results):
    lost = (method == "pd") & (pl.col("given") == 5) & (pl.col("train_users") == 12) & (pl.col("seed") == 0)
    judgements = judged(results, pl.when(lost).then(-1.0).otherwise(AS_CLAIMED))
    (judgement,) = [judgement for judgement in judgements if judgement.source == "Table 4"]
    assert judgement.findings[0].verdict == IN_PART
    assert "8 of 9" in judgement.findings[0].evidence
    assert "Behind PD in 1" in judgement.findings[0].evidence
    assert judgement.seeds_agreeing == [1, 1]


def test_claims_about_rare_items_are_not_tested_without_any(results):
    judgements = judged(results, pl.when(pl.col("item_limit").is_null()).then(AS_CLAIMED))
    untested = [judgement.claim for judgement in judgements if judgement.findings[0].verdict == UNTESTED]
    assert untested == [judgement.claim for judgement in judgements if "rarely" in judgement.claim.lower()]
    assert len(untested) == 3


@pytest.mark.parametrize(("sign", "verdict"), [(1, HOLDS), (-1, FAILS)])
def test_the_published_tables_1_and_2_bear_out_their_claims(results, sign, verdict):
    ranks = results.predictors["user_rank", "item_rank"].rows()
    available, mae = (
        pl.Series([sign * TABLES[name][cell] for cell in ranks]) for name in ("table1", "table2")
    )
    planted = replace(results, predictors=results.predictors.with_columns(available=available, mae=mae))
    assert verdicts(judge_predictors(planted)) == {verdict}


@pytest.mark.parametrize(
    ("margin", "noise", "narrow"), [(0.0004, 0, True), (0.01, 0.01, True), (0.01, 0.001, False)]
)
def test_a_verdict_on_a_margin_within_chance_says_so(results, margin, noise, narrow):
    samples = np.where(
        results.runs["method"].to_numpy()[:, None] == "sf1", noise * (-1.0) ** np.arange(RESAMPLES), 0
    )
    runs = results.runs.with_columns(mae=1 - margin * (method == "sf1"), noise=pl.Series(samples)).filter(
        seed=0
    )
    finding = judge_models(replace(results, runs=runs))[0].findings[0]
    assert (finding.verdict, finding.within_chance) == (HOLDS, narrow)


def test_the_noise_is_that_of_a_mean_over_test_users(results):
    """Each test user has six ratings to predict, with errors of about half a star."""
    point = results.of_seed(0).by("given", "table3", "sf1", train_users=36, item_limit=None)[20]
    assert 0.02 < point.samples[1:].std() < 0.08
