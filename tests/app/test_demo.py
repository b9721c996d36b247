from lara_jax.app import demo
from lara_jax.cli import main


def test_the_demo_says_that_it_is_simulated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "_FRAMES", 1000)
    monkeypatch.setattr(
        demo,
        "_SHORT_RUN",
        demo._SHORT_RUN
        | {"steps": "4", "optimizer": "adamw", "blocks": "2", "width": "8", "batch_size": "128"},
    )
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert "Decoders on the test split (simulated data)" in printed
    assert printed.endswith(f"annotate --data={tmp_path}/runs/demo_data --workdir=runs/demo\n")
    for page in ("eval/test/report.html", "study/report.html"):
        assert "The data is simulated" in (tmp_path / "runs" / "demo" / page).read_text()
