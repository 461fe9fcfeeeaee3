"""Runs every `sh` and `python` example of the manual, a page at a time, in a scratch folder."""

import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import simfuse
from simfuse.arrays.sparse import Sparse
from simfuse.cli.main import app
from simfuse.data.interactions import Histories
from tests.samples import EXAMPLES
from tests.serve.harness import Server

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch, request):
    examples = EXAMPLE.findall(page.read_text())
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if any(re.search(r"\bdata/", code) for _, code in examples):
        (tmp_path / "data").symlink_to(request.getfixturevalue("public_data"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "__main__"}
    for language, code in examples:
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            finished = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, timeout=400)
            assert finished.returncode == 0, f"{code}\n{finished.stderr}"
            assert "Traceback" not in finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_requests_in_the_servers_page_are_answered(tmp_path):
    (requests,) = re.findall(r"^```shell\n(.*?)^```", (ROOT / "docs/server.md").read_text(), re.M | re.S)
    with Server(
        tmp_path / "state", EXAMPLES / "films.csv", "--items", EXAMPLES / "film-titles.csv"
    ) as server:
        for request in requests.splitlines():
            _, _, url, *options = shlex.split(request)
            given, path = (
                dict(zip(options[::2], options[1::2], strict=True)),
                url.removeprefix("localhost:8000"),
            )
            headers = dict([given["-H"].split(": ")]) if given else {}
            answer = server.http.request(
                "POST" if given else "GET", path, content=given.get("-d"), headers=headers
            )
            assert answer.status_code == 200, request


def test_the_manual_names_every_command_flag_and_public_name():
    manual = "\n".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(app).commands
    flags = {flag for command in commands.values() for one in command.params for flag in one.opts}
    wanted = {
        *(f"`{name} " for name in commands),
        *(f for f in flags if f.startswith("--")),
        *simfuse.__all__,
    }
    assert sorted(name for name in wanted - {"--n", "--output"} if name not in manual) == []


@pytest.mark.parametrize("public", [*(getattr(simfuse, name) for name in simfuse.__all__), Histories, Sparse])
def test_every_public_call_has_a_signature(public):
    """`inspect.signature` fails on a type that only the type checker imports, unless it is in quotes."""
    members = (
        inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else [("call", public)]
    )
    for name, call in members:
        if not name.startswith("_"):
            assert inspect.signature(call).return_annotation is not inspect.Signature.empty
