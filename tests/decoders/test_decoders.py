import dataclasses
import itertools

import numpy as np
import pytest

from lara_jax.decoders import lattice
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.fitting import fit_decoders
from lara_jax.decoders.process import fit_process, read_allowed
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.table import DECODERS
from lara_jax.evaluation.experiments import corrupt
from lara_jax.spec import ModelSpec
from tfds_lara import InputError

STEPS = ("a", "b", "c")
CODEBOOK = [[c, *np.eye(4, dtype=int)[c]] for c in range(4)]
SPEC = ModelSpec("tcnn", {}, [], None, list("wxyz"), [], 4, 0, CODEBOOK, [], [])


def simulated(seed, windows=900):
    """Steps in a cycle, each with a class of its own beside a common one, and a weak network."""
    rng = np.random.default_rng(seed)
    steps = np.arange(windows) // 30 % 3
    classes = np.repeat(rng.random(windows // 10) < 0.7, 10) * (steps + 1)
    logits = (1.5 * (rng.normal(size=(windows, 4)) + 1.5 * np.eye(4)[classes]) - 2).astype("f")
    owners = np.arange(windows) // 450
    return Sequences(logits, classes, steps, np.arange(windows) % 450 == 0, owners, owners)


@pytest.fixture(scope="module")
def decoders():
    return fit_decoders(SPEC, simulated(0), simulated(1).without_logits(), STEPS, paper=True)


def decode(decoders, name, windows, steps=None, error=None):
    evidence, steps = (
        decoders.observe([name], windows.logits),
        windows.steps if steps is None else steps,
    )
    if error is None and steps.ndim == 1:
        error = decoders.estimate_step_error(evidence, steps)
    [log_probs] = lattice.solve(
        [decoders.lattice(name, evidence, windows.starts, decoders.report(name, steps, error))]
    )
    return decoders.class_probabilities(name, log_probs)


def accuracy(decoders, name, windows, steps=None):
    return (decode(decoders, name, windows, steps).argmax(1) == windows.classes).mean()


def test_context_helps(decoders):
    test = simulated(2)
    scores = {name: accuracy(decoders, name, test) for name in decoders.weights}
    assert scores["gdap"] == (test.logits.argmax(1) == test.classes).mean()
    assert all(
        scores[f"{name}+steps"] > scores[name] + 0.05 for name in ("gdap", "qda", "rf", "qda-paper")
    )
    assert all(
        scores[name] > scores["gdap"] + 0.1
        for name in ("hmm", "nethmm", "joint", *decoders.defaults)
    )


def test_gdap_with_steps_is_the_reweighting(decoders):
    test, process = simulated(2), decoders.process()
    plain = dataclasses.replace(
        decoders, weights={**decoders.weights, "gdap+steps": lattice.Weights()}
    )
    expected = np.exp(test.logits) * process.class_given_step[test.steps] / process.prior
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
    np.testing.assert_allclose(
        decode(decoders, f"{name}+steps", test, steps)[450:],
        decode(decoders, name, test)[450:],
        atol=1e-4,
    )


def test_wrong_steps_are_noticed_and_do_no_harm(decoders):
    test = simulated(2)
    wrong = corrupt(test.steps, 3, 0.5, np.random.default_rng(0))
    assert 0.45 < (wrong != test.steps).mean() < 0.55
    evidence = decoders.observe([], test.logits)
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
    [log_probs] = lattice.solve(
        [decoders.lattice("joint", decoders.observe([], test.logits), test.starts, None)]
    )
    assert (decoders.inferred_steps("joint", log_probs) == test.steps).mean() > 0.8


def test_a_file_of_transitions_forbids_the_others(tmp_path):
    path = tmp_path / "order.csv"
    path.write_text("From;To\na;C\nc;b\nb;a\n")
    process = fit_process(simulated(0), 4, 3, read_allowed(path, STEPS))
    for (first, (before, _)), (second, (after, _)) in itertools.product(
        enumerate(process.pairs), repeat=2
    ):
        assert (process.pair_transitions[first, second] > 0) == (after != (before + 1) % 3)
    path.write_text("from,to\na,d\n")
    with pytest.raises(InputError, match="row 2, column 'to'"):
        read_allowed(path, STEPS)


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
    decoders = fit_decoders(SPEC, validation, training)
    assert not any(DECODERS[name].steps for name in decoders.weights)
    for name in ("qda", "hmm", "rf"):
        assert (decode(decoders, name, test).argmax(1)[test.classes == 3] == 3).mean() > 0.4


def test_an_impossible_window_is_named():
    stay = np.float32([[0, -np.inf], [-np.inf, 0]])
    impossible = lattice.Lattice(
        np.float32([[0, 0], [-np.inf, 0]]), np.stack([stay, stay[[0, 0]]]), np.array([1, 0])
    )
    with pytest.raises(InputError, match="window 1"):
        lattice.solve([impossible])


def test_stored_decoders_are_arrays_tied_to_their_model(decoders, tmp_path):
    path, test = tmp_path / "decoders.npz", simulated(2)
    decoders.save(path, "one")
    with np.load(path, allow_pickle=False) as stored:
        assert all(stored[name].dtype != object for name in stored)
    loaded = Decoders.load(path, SPEC, "one")
    for name in decoders.weights:
        np.testing.assert_array_equal(decode(loaded, name, test), decode(decoders, name, test))
    assert list(Decoders.load(path, SPEC, "another").weights) == ["gdap", "nn"]
