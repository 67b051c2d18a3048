"""The two loops of `attention_gru`, with their gradients written out for speed on a CPU.

At every step, autograd would make a gradient for each weight and for the whole source, and add it
to the last. Here those come from one product after the loop. Time is always the first dimension.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

through_sigmoid, through_tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward


def suits(embedded: Tensor) -> bool:
    """A GPU has cuDNN, and autocast would change the types under these loops."""
    exact = embedded.dtype in (torch.float32, torch.float64)
    unmixed = (embedded.new_empty(0, 0) @ embedded.new_empty(0, 0)).dtype == embedded.dtype
    return embedded.device.type == "cpu" and exact and unmixed


def held_at(padding: Tensor, inputs: Tensor) -> Tensor:
    """Makes the state pass unchanged over padding, by opening the update gate.

    padding: (...). inputs: (..., 3 × hidden), the tokens' share of the gates. They are changed.
    """
    size = inputs.size(-1) // 3
    with torch.no_grad():  # a saturated gate has no gradient in any case
        inputs[..., size : 2 * size][padding] = math.inf
    return inputs


class Step(NamedTuple):
    """One step of torch's GRU. Each is (..., hidden)."""

    before: Tensor
    reset: Tensor
    keep: Tensor
    recalled: Tensor
    proposed: Tensor
    after: Tensor

    @classmethod
    def take(cls, of_input: Tensor, of_state: Tensor, state: Tensor) -> "Step":
        """of_input, of_state: (..., 3 × hidden), each with its bias."""
        gates = 2 * state.size(-1)
        reset, keep = (of_input[..., :gates] + of_state[..., :gates]).sigmoid_().chunk(2, dim=-1)
        recalled = of_state[..., gates:]
        proposed = of_input[..., gates:].addcmul(reset, recalled).tanh_()
        return cls(state, reset, keep, recalled, proposed, proposed.lerp(state, keep))

    def gradients(self, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the arguments of `take`."""
        kept = upstream * self.keep
        proposed = through_tanh(upstream - kept, self.proposed)
        keep = through_sigmoid((self.before - self.proposed).mul_(upstream), self.keep)
        reset = through_sigmoid(proposed * self.recalled, self.reset)
        of_state = torch.cat([reset, keep, proposed * self.reset], dim=-1)
        return torch.cat([reset, keep, proposed], dim=-1), of_state, kept


class EncoderLoop(torch.autograd.Function):
    """Both directions at once, from states of zero."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        """inputs: (time, 2, batch, 3 × hidden). weights: (2, 3 × hidden, hidden). biases:
        (2, 1, 3 × hidden). Gives the states, as (time, 2, batch, hidden)."""
        state, steps = inputs.new_zeros(*inputs.shape[1:3], weights.size(2)), []
        for of_input in inputs:
            steps.append(Step.take(of_input, biases.baddbmm(state, weights.mT), state))
            state = steps[-1].after
        ctx.save_for_backward(weights, *(part for step in steps for part in step))
        return torch.stack([step.after for step in steps])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, *parts = ctx.saved_tensors
        steps, carried, found = steps_in(parts), torch.zeros_like(upstream[0]), []
        for step, own in zip(reversed(steps), upstream.unbind()[::-1], strict=True):
            of_input, of_state, kept = step.gradients(own + carried)
            carried = kept.baddbmm_(of_state, weights)
            found.append((of_input, of_state, step.before))
        of_inputs, of_states, befores = zip(*reversed(found), strict=True)
        gates, states = torch.cat(of_states, dim=1), torch.cat(befores, dim=1)
        return torch.stack(of_inputs), gates.mT @ states, gates.sum(dim=1, keepdim=True)


class DecoderLoop(torch.autograd.Function):
    """`GRUDecoder.step_by_step` over a whole target, with one source for each."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,  # (time, batch, 3 × hidden)
        state: Tensor,  # (batch, hidden)
        keys: Tensor,  # (batch, places, hidden)
        values: Tensor,  # (batch, places, context)
        padding: Tensor,  # (batch, places)
        real: Tensor,  # (time, batch, 1), of the target
        *weights: Tensor,
    ) -> tuple[Tensor, ...]:
        """Gives the states, the contexts and the attention, each as (time, batch, width)."""
        from_context, from_state, bias, query, energy = weights
        doubled, context = 2 * keys, torch.zeros_like(values[:, 0])
        barred = torch.zeros_like(padding, dtype=keys.dtype).masked_fill_(padding, -math.inf)
        steps, hidden, attention, contexts = [], [], [], []
        for of_input, moves in zip(inputs, real, strict=True):
            gates = of_input.addmm(context, from_context.t()), bias.addmm(state, from_state.t())
            steps.append(Step.take(*gates, state))
            state = steps[-1].after
            # By sigmoids, as in `additive_attention`.
            hidden.append(doubled.add((state @ query.t()).unsqueeze(1), alpha=2).sigmoid_())
            attention.append(barred.add(hidden[-1] @ energy, alpha=2).softmax(dim=1).mul_(moves))
            contexts.append(context := attention[-1].unsqueeze(1).bmm(values).squeeze(1))
        outputs = tuple(map(torch.stack, ([step.after for step in steps], contexts, attention)))
        parts = (part for step in steps for part in step)
        ctx.save_for_backward(
            values, from_context, from_state, query, energy, *outputs, *hidden, *parts
        )
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        values, from_context, from_state, query, energy, *rest = ctx.saved_tensors
        states, contexts, attention, *rest = rest
        hidden, steps = rest[: len(states)], steps_in(rest[len(states) :])
        of_keys, of_energy = torch.zeros_like(hidden[0]), torch.zeros_like(energy)
        carried, of_input = (
            torch.zeros_like(states[0]),
            states.new_zeros(len(values), len(from_state)),
        )
        found, slope = [], 4 * energy
        for time in reversed(range(len(steps))):
            of_context = upstream[1][time].addmm(of_input, from_context)
            of_attention = of_context.unsqueeze(1).bmm(values.mT).squeeze(1).add_(upstream[2][time])
            shares = of_attention.mul_(attention[time])
            of_energies = shares.addcmul_(attention[time], shares.sum(1, keepdim=True), value=-1)
            of_energy.addmv_(hidden[time].flatten(0, 1).t(), of_energies.flatten(), alpha=2)
            of_sums = through_sigmoid(of_energies.unsqueeze(2), hidden[time])  # but for `slope`
            of_keys += of_sums
            of_query = of_sums.sum(dim=1).mul_(slope)
            of_after = carried.add_(upstream[0][time]).addmm_(of_query, query)
            of_input, of_state, kept = steps[time].gradients(of_after)
            carried = kept.addmm_(of_state, from_state)
            found.append((of_input, of_state, of_query, of_context, steps[time].before))
        of_inputs, of_states, of_queries, of_contexts, befores = (
            torch.stack(each) for each in zip(*reversed(found), strict=True)
        )
        of_values = attention.permute(1, 2, 0) @ of_contexts.transpose(0, 1)
        of_weights = (
            over_all_steps(of_inputs[1:], contexts[:-1]),
            over_all_steps(of_states, befores),
            of_states.sum(dim=(0, 1)),
            over_all_steps(of_queries, states),
            of_energy,
        )
        return of_inputs, carried, of_keys.mul_(slope), of_values, None, None, *of_weights


def steps_in(parts: list[Tensor]) -> list[Step]:
    size = len(Step._fields)
    return [Step(*parts[start : start + size]) for start in range(0, len(parts), size)]


def over_all_steps(gradients: Tensor, inputs: Tensor) -> Tensor:
    """A linear layer's gradient. Both are (time, batch, width)."""
    return gradients.flatten(0, 1).t() @ inputs.flatten(0, 1)
