import copy

import pytest
import torch
from fairseq.optim.adam import Adam

from fairseq_s2sdm.recipe import muon
from tests import toy


@pytest.mark.parametrize("shape", [(6, 6), (4, 12), (12, 4)])
def test_only_the_singular_values_change(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(1)).double()
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    (result,) = muon.orthogonalised(100 * matrix[None])
    in_own_basis = left.T @ result @ right.T
    assert values[0] > 1.5 * values[-1]
    assert torch.allclose(in_own_basis, in_own_basis.diagonal().diag(), atol=1e-9)
    assert in_own_basis.diagonal().sub(1).abs().max() < 0.35


def steps(optimiser, parameters, gradients):
    for own in gradients:
        for parameter, gradient in zip(parameters, own, strict=True):
            parameter.grad = gradient.clone()
        optimiser.step()


@pytest.fixture
def problem():
    torch.manual_seed(1)
    parameters = [torch.nn.Parameter(torch.randn(shape)) for shape in [(8, 24), (8, 24), (5,)]]
    return parameters, [[torch.randn_like(p) for p in parameters] for _ in range(4)]


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has Muon from 2.9 on")
def test_matrices_move_as_under_torch_and_vectors_as_under_adam_without_decay(problem):
    (ours, gradients), settings = problem, {"lr": 0.05, "weight_decay": 0.3}
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    steps(muon.Muon(ours, **settings), ours, gradients)
    reference = torch.optim.Muon(
        theirs[:2], ns_steps=muon.ITERATIONS, adjust_lr_fn="match_rms_adamw", **settings
    )
    steps(reference, theirs, gradients)
    steps(Adam(theirs[2:], lr=0.05), theirs, gradients)
    for first, own, other in zip(start, ours, theirs, strict=True):
        assert (own - other).norm() < 0.02 * (other - first).norm()  # torch's is in bfloat16
    assert torch.equal(ours[2], theirs[2])


def test_embeddings_move_as_under_adam_with_decay(problem):
    (ours, gradients), settings = problem, {"lr": 0.05, "weight_decay": 0.3}
    theirs = copy.deepcopy(ours)
    ours[0].param_group = muon.LEFT_TO_ADAM
    steps(muon.Muon(ours, **settings), ours, gradients)
    steps(Adam(theirs, **settings), theirs, gradients)
    torch.testing.assert_close(ours[0], theirs[0])


def test_a_resumed_optimiser_goes_on_exactly(problem):
    straight, gradients = problem
    resumed = copy.deepcopy(straight)
    steps(muon.Muon(straight), straight, gradients)
    before, after = muon.Muon(resumed), muon.Muon(resumed)
    steps(before, resumed, gradients[:2])
    after.load_state_dict(before.state_dict())
    steps(after, resumed, gradients[2:])
    assert all(map(torch.equal, straight, resumed))


def test_a_matrix_with_no_signal_stays():
    unused = torch.nn.Parameter(torch.ones(3, 3))
    steps(muon.Muon([unused]), [unused], [[torch.zeros(3, 3)]])
    assert unused.eq(1).all()


@pytest.mark.parametrize("precision", ["", "--fp16", "--memory-efficient-fp16"])
def test_our_task_leaves_the_embeddings_to_adam(tmp_path, precision):
    data = toy.write_folder(tmp_path, toy.word_for_word(20))
    flags = f"{toy.MLE} --task s2sdm_translation --optimizer muon --fp16-init-scale 1 {precision}"
    trainer, batches = toy.start_training(data, flags)
    trainer.train_step(batches[:1])
    states = trainer.optimizer.optimizer.state.values()
    by_adam = [state["exp_avg"].shape for state in states if "exp_avg" in state]
    sizes = len(trainer.task.source_dictionary), *2 * [len(trainer.task.target_dictionary)]
    assert [shape[0] for shape in by_adam if len(shape) == 2] == list(sizes)
    moving = [state for state in states if "momentum" in state and state["momentum"].any()]
    assert len(moving) == 6 + 10  # the matrices of an encoder layer and of a decoder layer
