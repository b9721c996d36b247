import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support import ROOT, finish, start


def test_the_wheel_holds_the_page_the_templates_and_presets_that_load_from_it(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    for path in (*ROOT.glob("lara_jax/**/*.*"), *ROOT.glob("tfds_lara/**/*.*")):
        assert path.suffix == ".pyc" or (site / path.relative_to(ROOT)).exists(), path
    script = "from lara_jax import config; print(config.__file__, config.load('tcn').network)"
    found = finish(start("-c", script, cwd=site)).split()[-2:]
    assert found == [str(site / "lara_jax" / "config.py"), "tcn"]
