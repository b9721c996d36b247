"""A class that is added to the codebook after training."""

import dataclasses

import numpy as np
import pytest

import lara_jax
from lara_jax import Recognizer, Search
from lara_jax.cli import main
from tests.support import activities, refused, tiny, write_rows
from tfds_lara import Recording

ATTRIBUTES = ("bent", "loaded", "moving")
KNOWN = ("100", "010", "001", "101", "011")


def shift(seed, vectors, blanks=()):
    """Each attribute shows in a channel of its own. A class is named after its vector."""
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation([*vectors, *blanks]) for _ in range(6)]).repeat(40)
    flags = np.array([list(map(int, name)) for name in order], np.uint8)
    frames, labels = (
        flags + rng.normal(0, 0.2, flags.shape),
        np.where(np.isin(order, blanks), "", order),
    )
    steps = np.arange(len(order)) // 300 % 2
    one = Recording.from_arrays(frames, labels, 10, subject=str(seed), steps=steps)
    return dataclasses.replace(one, attributes=flags, attribute_names=ATTRIBUTES)


@pytest.fixture(scope="module", params=[(), ("000",)], ids=["plain", "with other"])
def model(request):
    recordings = [shift(seed, KNOWN, request.param) for seed in range(4)]
    config = tiny("tcn", other=True, steps=200, input_dropout=0, cues=False, long_context=False)
    return lara_jax.fit(recordings, config)


def test_every_decoder_predicts_it_and_the_rest_as_before(model, tmp_path):
    model.save(tmp_path / "before")
    write_rows(tmp_path / "new.csv", [("Class", *ATTRIBUTES[::-1]), ("lift", 0, 1, 1)])
    places = [f"--workdir={tmp_path / 'before'}", f"--out={tmp_path / 'after'}"]
    assert main(["add-classes", *places, f"--codebook={tmp_path / 'new.csv'}"]) == 0
    wider, one = Recognizer.load(tmp_path / "after"), shift(9, [*KNOWN, "110"])
    truth = np.array(one.class_names)[one.classes]
    assert wider.decoders.names == model.decoders.names
    for name in wider.decoders.names:
        found = activities(wider.predict(one, decoder=name, screen=False))
        assert (found[truth == "110"] == "lift").mean() > 0.2, name
        assert (found == truth)[truth != "110"].mean() > 0.9, name
    stream = wider.stream(screen=False)
    assert "lift" in {now.activity for now in stream.push(one.frames) + stream.flush()}


def test_a_vector_that_tells_nothing_apart_is_refused(model):
    with refused("has the attributes of '101'"):
        model.with_class("twin", ["bent", "moving"])
    with refused("lacks the attribute flying"):
        model.with_class("new", ["flying"])
    assert len(model.with_class("100", ["bent", "loaded"]).model.spec.codes) > len(
        model.model.spec.codes
    )


def test_a_search_by_attributes_finds_what_no_class_has(model):
    one = shift(9, [*KNOWN, "110"])
    found = Search(one, model).having(["bent", "loaded", "not moving"], 4)
    middles = [(match.start_frame + match.end_frame) // 2 for match in found]
    assert one.attributes[middles].tolist() == [[1, 1, 0]] * 4
