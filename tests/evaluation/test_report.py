import re

import pytest

import simfuse as sf
from tests.samples import films

AWKWARD = r"<script>$\x{$ a_b|c"


@pytest.fixture(scope="module")
def result():
    return sf.evaluate(films(), {AWKWARD: "item-knn", "mean": "global-mean"})


def saved(result, path):
    result.save(path)
    return path.read_text(encoding="utf-8")


def test_the_page_is_self_contained_and_a_name_stays_text(result, tmp_path):
    page = saved(result, tmp_path / "report.html")
    assert page.count("<svg") == 6
    assert f'<td class="best">{result["rmse"][0]:.4f}</td>' in page
    assert "<script" not in page
    assert r"&lt;script&gt;$\x{$ a_b|c</text>" in page
    assert not re.search(r'src=|href="[^#]|url\([^#]', page)


def test_a_page_for_one_model_on_clicks(tmp_path):
    page = saved(sf.evaluate(films(clicks=True), "popular"), tmp_path / "report.html")
    assert page.count("<svg") == 2
    assert ">RMSE<" not in page


def test_markdown(result, tmp_path):
    header, _, first, *_ = saved(result, tmp_path / "table.md").splitlines()
    assert header.startswith("| Model | MAE | RMSE |")
    assert first.startswith(rf"| \<script\>\$\\x{{\$ a\_b\|c | **{result['mae'][0]:.4f}** |")


def test_latex(result, tmp_path):
    table = saved(result, tmp_path / "table.tex")
    assert r"\begin{tabular}{lrrrrrrrr}" in table
    assert r"\textless{}script\textgreater{}\$\textbackslash{}x\{\$ a\_b\textbar{}c & \textbf{" in table


def test_nine_models_each_have_a_colour_and_a_whole_label(tmp_path):
    names = [f"{first}-has-a-name-that-ends-just-as-the-others-do" for first in "abcdefghi"]
    page = saved(sf.evaluate(films(), dict.fromkeys(names, "bias")), tmp_path / "report.html")
    assert len(set(re.findall(r'<span style="color: (#\w+)">', page))) == 9
    assert all(re.search(rf">{first}-has-a-name[^<]*</text>", page) for first in "abcdefghi")
