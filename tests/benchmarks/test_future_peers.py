import polars as pl
import pytest

from benchmarks import future_peers
from tests.samples import EXAMPLES


def answer_from_the_future(events):
    """Stands in for a peer, and lists each user's last item alone."""

    def run_peer(peer, given, settings, folder):
        given["users"].write_csv(folder / "users.csv")
        for kind in ("new", "all"):
            events.sort("time").unique("user", keep="last").write_csv(folder / f"oracle.{kind}.csv")
        return {"fit": 1.0, "lists": 1.0, "names": ["oracle"], "note": ""}

    return run_peer


@pytest.mark.parametrize("name", ["amazon-beauty", "ta-feng"])
def test_both_sides_are_scored_on_the_same_split(name, monkeypatch, capsys):
    events = pl.read_csv(EXAMPLES / "films.csv").select("user", item="film", time="time")
    monkeypatch.setattr(future_peers, "run_peer", answer_from_the_future(events))
    future_peers.compare(name, events, minutes=1, threads=1)
    theirs, ours = (row.split(" | ") for row in capsys.readouterr().out.splitlines()[-2:])
    assert (theirs[3] == "1.0000 / 1.0000 |") == (name == "amazon-beauty")
    assert 0 < float(ours[3].split()[0]) < 1
