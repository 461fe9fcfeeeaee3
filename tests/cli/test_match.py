import pytest

from tests.samples import EXAMPLES

CHOICES, PEOPLE = EXAMPLES / "mentoring-choices.csv", EXAMPLES / "mentoring-people.csv"
ROUND = [CHOICES, "--groups", PEOPLE, "--rank-col", "rank"]


@pytest.fixture
def saved(run, tmp_path):
    assert "ranks" in run("fit", *ROUND, "--task", "match", "--balance", "-o", tmp_path / "round").out
    return tmp_path / "round"


def test_a_saved_matcher_and_its_data_answer_alike(run, saved):
    for query in (["--all"], ["--user", "mentee03", "--balance"], ["--assign"], ["--mutual"]):
        assert run("match", saved, *query).frame.equals(run("match", *ROUND, *query).frame)
    everyone = run("match", saved, "--all", "-n", 2).frame
    assert everyone.columns == ["user", "rank", "item", "score", "forward", "backward"]
    assert everyone.filter(user="mentor2").equals(run("match", saved, "--user", "mentor2", "-n", 2).frame)


def test_a_saved_matcher_takes_other_groups_and_another_model(run, tmp_path):
    run("fit", CHOICES, "--rank-col", "rank", "--task", "match", "-o", tmp_path / "plain")
    other = ["--all", "--model", "item-knn"]
    regrouped = run("match", tmp_path / "plain", "--groups", PEOPLE, *other)
    assert regrouped.frame.equals(run("match", *ROUND, *other).frame)


def test_an_assignment_lists_who_is_left_over(run, saved, tmp_path):
    done = run("match", saved, "--assign")
    assert done.frame["user"].n_unique() == 14 and done.frame["item"].null_count() == 2
    assert "Pairs: 12" in done.err
    (tmp_path / "barred").write_text(done.frame.head(1).select("user", "item").write_csv())
    again = run("match", saved, "--assign", "--exclude", tmp_path / "barred").frame
    assert done.frame.row(0) not in again.rows()


def test_pairs_and_newcomers(run, saved, tmp_path):
    (tmp_path / "pairs").write_text("user,item\nmentor1,mentee02\nnobody,mentor1\nmentee02,mentor1\n")
    scored = run("match", saved, "--pairs", tmp_path / "pairs").frame
    assert (
        scored["user"].to_list() == ["mentor1", "nobody", "mentee02"]
        and scored["score"][0] == scored["score"][2]
    )
    assert run("match", saved, "--pairs", tmp_path / "pairs", "--strict").code == 2
    (tmp_path / "history").write_text("item\nmentor1\n")
    liked = run("match", saved, "--liked", "mentor1").frame
    assert liked.equals(run("match", saved, "--history", tmp_path / "history").frame)
    assert sorted(liked["item"]) == [f"mentor{number}" for number in range(2, 7)]


def test_explain_shows_both_directions(run, saved):
    pair = ["--user", "mentee14", "--item", "mentor1"]
    rows = run("explain", saved, *pair).frame
    assert set(rows["direction"]) == {"forward", "backward"}
    assert rows.equals(run("explain", *ROUND, "--task", "match", *pair).frame)
    told = run("explain", saved, "--liked", "mentor2", "--item", "mentor1", "--format", "table").out
    assert "Forward: the preference of the newcomer" in told and "Backward: the preference of mentor1" in told


def test_the_other_side_of_two_files(run, tmp_path):
    (tmp_path / "applied").write_text("user,item\n1,1\n2,1\n2,2\n")
    (tmp_path / "wanted").write_text("user,item\n1,2\n")
    listed = run("match", tmp_path / "applied", "--reverse", tmp_path / "wanted", "--other-side", "--user", 1)
    assert listed.frame.select("user", "item", "backward").rows() == [(1, 1, 1.0)]


def test_evaluate(run):
    rows = run("evaluate", *ROUND, "--task", "match", "--test-share", 0.4, "--model", "item-knn").frame
    assert rows.columns == ["model", "ranking", "auc", "matches", "recall", "gini"]
    assert rows["ranking"].to_list() == ["reciprocal", "balanced", "one-sided"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["match"], "exactly one of"),
        (["match", "--user", "mentee3"], "Did you mean 'mentee03'"),
        (["match", "--liked", "mentor"], "Did you mean"),
        (["match", "--assign", "--user", "mentor1"], "--assign is for everyone"),
        (["match", "--assign", "--balance"], "--balance orders lists"),
        (["match", "--all", "--other-side"], "needs --reverse"),
        (["match", "--all", "--rank-col", "rank"], "is a saved matcher"),
        (["recommend"], "holds a matcher"),
    ],
)
def test_mistakes_exit_with_a_sentence(run, saved, arguments, complaint):
    done = run(arguments[0], saved, *arguments[1:])
    assert done.code == 2 and complaint in done.err


def test_a_flag_for_matching_is_not_ignored(run, tmp_path):
    done = run("fit", CHOICES, "--groups", PEOPLE, "-o", tmp_path / "model")
    assert done.code == 2 and "add --task match" in done.err


def test_lists_for_everyone_say_how_concentrated_they_are(run, tmp_path):
    likes = [f"{user},{user % 3}" for user in range(3, 60)]
    (path := tmp_path / "likes.csv").write_text("\n".join(["user,item", *likes]))
    crowded, balanced = (
        run("match", path, "--all", "-n", 2),
        run("match", path, "--all", "-n", 2, "--balance"),
    )
    share = crowded.frame["item"].value_counts(sort=True)["count"].head(6).sum() / len(crowded.frame)
    assert f"The 6 most listed of 60 people fill {share:.0%}" in crowded.err
    assert "--balance" in crowded.err
    assert "most listed" in balanced.err
    assert "--balance" not in balanced.err
