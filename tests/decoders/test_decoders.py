import dataclasses

import numpy as np
import pytest

from lara_jax import kernels
from lara_jax.decoders.chains import Chain
from lara_jax.decoders.classifiers import Forest
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.decoder import Decoder, Exponents
from lara_jax.decoders.emissions import GDAP
from lara_jax.decoders.fitting import fit_decoders, with_paper_decoders
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.process import fit_process
from lara_jax.decoders.sequences import Sequences
from lara_jax.evaluation.experiments import corrupt
from lara_jax.spec import ModelSpec
from lara_jax.store.workdir import Workdir
from tfds_lara import InputError

STEPS = ("a", "b", "c")
CODES = np.column_stack([range(4), np.eye(4, dtype=int)]).tolist()
SPEC = ModelSpec("tcnn", {}, {"attributes": 4}, [], None, list("wxyz"), [], CODES, [], [])


def simulated(seed, windows=900):
    """Steps in a cycle, each with a class of its own beside a common one, and a weak network."""
    rng = np.random.default_rng(seed)
    steps = np.arange(windows) // 30 % 3
    classes = np.repeat(rng.random(windows // 10) < 0.7, 10) * (steps + 1)
    logits = (1.5 * (rng.normal(size=(windows, 4)) + 1.5 * np.eye(4)[classes]) - 2).astype("f")
    owners = np.arange(windows) // 450
    return Sequences(
        {"attributes": logits}, classes, steps, np.arange(windows) % 450 == 0, owners, owners
    )


@pytest.fixture(scope="module")
def decoders():
    fitted = fit_decoders(SPEC.codebook, simulated(0), simulated(1).without_logits(), STEPS)
    return with_paper_decoders(fitted, simulated(0))


def observed(windows):
    return Observations(windows.logits, windows.starts)


def decode(decoders, name, windows, steps=None, error=None):
    steps = windows.steps if steps is None else steps
    return decoders[name].decode(observed(windows), steps, error).posteriors


def accuracy(decoders, name, windows, steps=None):
    return (decode(decoders, name, windows, steps).argmax(1) == windows.classes).mean()


def test_context_helps(decoders):
    test = simulated(2)
    scores = {name: accuracy(decoders, name, test) for name in decoders.names}
    assert scores["gdap"] == (test.logits["attributes"].argmax(1) == test.classes).mean()
    assert all(
        scores[f"{name}+steps"] > scores[name] + 0.05 for name in ("gdap", "qda", "rf", "qda-paper")
    )
    assert all(scores[name] > scores["gdap"] + 0.1 for name in ("hmm", "nethmm", "joint"))
    for name in ("durations", *decoders.defaults):
        assert (
            decoders[name].path(observed(test), test.steps).classes == test.classes
        ).mean() > scores["gdap"] + 0.1


@pytest.mark.parametrize("causal", [False, True])
def test_confidence_is_accuracy(decoders, causal):
    test = simulated(2, 4500)
    for name in ("gdap", "nn", "hmm", "joint+steps", "rf+steps"):
        decoded = decoders.decode(observed(test), test.steps, name, causal=causal)
        certainty = decoded.posteriors[range(4500), decoded.classes]
        assert certainty.mean() == pytest.approx((decoded.classes == test.classes).mean(), abs=0.04)


def test_gdap_with_steps_is_the_reweighting(decoders):
    test, process = simulated(2), decoders.process
    plain = dataclasses.replace(decoders, exponents={"gdap+steps": Exponents()}, calibrations={})
    expected = (
        np.exp(test.logits["attributes"]) * process.class_given_step[test.steps] / process.prior
    )
    np.testing.assert_allclose(
        decode(plain, "gdap+steps", test, error=0.0),
        expected / expected.sum(1, keepdims=True),
        atol=1e-4,
    )
    np.testing.assert_allclose(
        decode(plain, "gdap+steps", test, np.eye(3)[test.steps]),
        expected / expected.sum(1, keepdims=True),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "name", ["gdap", "qda", "rf", "hmm", "nethmm", "joint", "qda-paper", "rf-paper"]
)
@pytest.mark.parametrize("unknown", [-1, 3])
def test_an_unknown_step_gets_the_step_free_model(decoders, name, unknown):
    test = simulated(2)
    steps = np.where(np.arange(900) < 450, test.steps, unknown)
    decoders = dataclasses.replace(decoders, calibrations={})
    np.testing.assert_allclose(
        decode(decoders, f"{name}+steps", test, steps)[450:],
        decode(decoders, name, test)[450:],
        atol=1e-4,
    )


def test_wrong_steps_are_noticed_and_do_no_harm(decoders):
    test = simulated(2)
    [wrong] = corrupt(test.steps, 3, [0.5], seed=0)
    assert 0.45 < (wrong != test.steps).mean() < 0.55
    evidence = observed(test)
    assert decoders.estimate_step_error(evidence, test.steps) < 0.1
    assert decoders.estimate_step_error(evidence, wrong) > 0.35
    for name in ("gdap", "qda", "rf", "joint"):
        assert (
            accuracy(decoders, f"{name}+steps", test, wrong) > accuracy(decoders, name, test) - 0.02
        )
    assert (
        accuracy(decoders, "qda-paper+steps", test, wrong)
        < accuracy(decoders, "qda-paper", test) - 0.1
    )


def test_the_joint_decoder_finds_the_steps(decoders):
    test = simulated(2)
    assert (decoders["joint"].decode(observed(test)).steps == test.steps).mean() > 0.8


def test_the_path_never_breaks_the_allowed_transitions():
    # The data runs a, b, c; only the other way round is allowed.
    fitted = fit_decoders(SPEC.codebook, simulated(0), None, STEPS, ["aC", "cb", "ba"])
    pairs, moves = fitted.process.pairs, fitted.process.pair_transitions
    np.testing.assert_array_equal(moves > 0, pairs[:, 0] != (pairs[:, :1] + 1) % 3)
    for name in ("joint", "joint+steps"):
        steps = fitted[name].decode(observed(simulated(2)), simulated(2).steps).steps
        assert set(np.diff(steps.reshape(2, -1)).ravel() % 3) == {0, 2}


def test_offline_decoding_is_the_likeliest_path_and_not_the_likeliest_states():
    moves = np.array([[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1.0]])
    chain = Chain(np.arange(4), np.array([0.4, 0.3, 0.3, 0]), moves[None])
    decoder = Decoder(GDAP(SPEC.codebook), np.full(4, 0.25), chain)
    decoded = decoder.decode(Observations({"attributes": np.zeros((2, 4), "f")}))
    assert decoded.posteriors.argmax(1).tolist() == [0, 3]
    assert decoded.classes.tolist() == [0, 0]


def test_dap_is_the_product_over_one_vector_for_each_class(decoders):
    logits = simulated(2).logits["attributes"].astype(float)
    decoders = dataclasses.replace(decoders, calibrations={})
    products = np.where(
        np.eye(4), 1 / (1 + np.exp(-logits))[:, None], 1 / (1 + np.exp(logits))[:, None]
    ).prod(-1)
    np.testing.assert_allclose(
        decode(decoders, "dap", simulated(2)), products / products.sum(1, keepdims=True), atol=1e-5
    )
    vectors = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1]])
    typical = Codebook(np.array([0, 0, 0, 1]), vectors, np.ones(2, bool)).typical
    assert typical.tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("name", ["nn", "qda+steps", "hmm+steps", "joint+steps", "rf-paper+steps"])
def test_single_windows_equal_causal_decoding(decoders, name):
    test, decoder = simulated(2, 60), decoders[name]
    belief, found = decoder.init(), []
    for logits, step in zip(test.logits["attributes"], test.steps, strict=True):
        belief, decoded = decoder.step(belief, {"attributes": logits[None]}, step)
        found.append(decoded.posteriors[0])
    expected = decoder.decode(observed(test), test.steps, causal=True).posteriors
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_class_known_by_attributes_alone_does_no_worse_than_under_gdap():
    def with_class_head(windows):
        logits = windows.logits["attributes"]
        heads = {"attributes": logits, "classes": 3 * logits - np.float32([0, 0, 0, 40])}
        return dataclasses.replace(windows, logits=heads)

    validation, test = with_class_head(simulated(0)), with_class_head(simulated(2))
    codebook = dataclasses.replace(SPEC, untrained=["z"]).codebook
    decoders = fit_decoders(codebook, validation.select(validation.classes != 3), None, STEPS)
    recall = {
        name: (decoders[name].path(observed(test)).classes[test.classes == 3] == 3).mean()
        for name in decoders.names
    }
    assert recall["gdap"] > 0.6
    assert all(
        recall[name] >= recall["gdap"]
        for name in (*decoders.defaults, "softmax", "hmm", "nethmm", "joint")
    )


def test_classes_and_steps_without_windows_leave_every_row_normalised():
    few = simulated(0).select(np.arange(900) < 3)
    process = fit_process(few, 4, 3)
    for table in (
        process.prior,
        process.class_given_step,
        process.transitions,
        process.pair_transitions,
    ):
        assert (table > 0).all()
        np.testing.assert_allclose(table.sum(-1), 1, rtol=1e-5)


def test_a_class_that_validation_lacks_can_still_be_predicted():
    validation, test = simulated(0), simulated(2)
    validation = dataclasses.replace(
        validation.select(validation.classes != 3),
        steps=validation.steps[validation.classes != 3] * 0 - 1,
    )
    training = dataclasses.replace(simulated(1), steps=np.full(900, -1)).without_logits()
    decoders = fit_decoders(SPEC.codebook, validation, training)
    assert not any(decoders[name].step_evidence for name in decoders.names)
    for name in ("qda", "hmm", "rf"):
        assert (decode(decoders, name, test).argmax(1)[test.classes == 3] == 3).mean() > 0.4


def test_an_impossible_window_is_named():
    chain = Chain(np.arange(2), np.array([1.0, 0]), np.eye(2)[None])
    lattice = chain.lattice(np.array([[0, 0], [-np.inf, 0]]), np.array([True, False]), None)
    with pytest.raises(InputError, match="window 1"):
        lattice.check(float(kernels.hmm_viterbi(*lattice).log_score))


def test_stored_decoders_are_arrays_tied_to_their_model(decoders, tmp_path, caplog):
    workdir, test = Workdir(tmp_path), simulated(2)
    workdir.write_decoders(decoders, "one")
    with np.load(tmp_path / "decoders.npz", allow_pickle=False) as stored:
        assert all(stored[name].dtype != object for name in stored)
    loaded = workdir.read_decoders(SPEC, "one")
    for name in decoders.names:
        np.testing.assert_array_equal(decode(loaded, name, test), decode(decoders, name, test))
    assert workdir.read_decoders(SPEC, "another").names == ["gdap", "dap", "nn"]
    assert "fitted to other weights" in caplog.text


def test_a_hundred_classes_in_fifty_steps_stay_small(tmp_path):
    rng = np.random.default_rng(0)
    classes, steps = rng.integers(100, size=1500).repeat(2), rng.integers(50, size=750).repeat(4)
    logits = {"classes": (rng.normal(size=(3000, 100)) + 2 * np.eye(100)[classes]).astype("f")}
    windows = Sequences(logits, classes, steps, np.arange(3000) == 0, 0 * steps, 0 * steps)
    assert len(fit_process(windows, 100, 50).pairs) <= 356
    codebook = Codebook(np.arange(100), np.eye(100, dtype=int), np.ones(100, bool))
    forest = Forest.fit(codebook, windows, 50, paper=False, trees=500)
    assert forest.arrays["probabilities"].nbytes <= 2**26
