"""Faults of the kinds that fused attention has had, put into a stand-in that rounds as the GPU's kernels do."""

from __future__ import annotations

import contextlib
import math
from typing import Any, Callable

from probes.families.attention import backends, huge
from probes.lazy import torch
from tests.probes.sabotages.tools import DAMAGE, USUAL, Sabotage, damaged, fail, patch, segfault, together, wrap

ATTENTION = "nn.functional.scaled_dot_product_attention"
FLOAT32, BFLOAT16 = "attention/ordinary[float32]", "attention/ordinary[bfloat16]"


class Kernel:
    """Works in float32, but rounds the weights, the output, the scores' gradient and the results to the input's dtype.

    Each subclass breaks one step.
    """

    def scores(self, products: Any, bias: Any) -> Any:
        return products + bias

    def weights(self, scores: Any) -> Any:
        return scores.softmax(-1)

    def kept(self, shape: Any, rate: float) -> Any:
        return (torch.rand(shape) >= rate) / (1 - rate)

    def kept_in_backward(self, kept: Any, rate: float) -> Any:
        return kept

    def gradients(self, query: Any, key: Any, value: Any, bias: Any) -> tuple[Any, ...]:
        return query, key, value, bias

    def hidden(self, queries: int, keys: int) -> Any:
        return ~torch.ones(queries, keys, dtype=torch.bool).tril()

    def shared(self, tensor: Any, group: int) -> Any:
        return tensor.repeat_interleave(group, dim=1)

    def __call__(self, query: Any, key: Any, value: Any, attn_mask: Any = None, **options: Any) -> Any:
        key, value = (self.shared(tensor, query.shape[1] // tensor.shape[1]) for tensor in (key, value))
        bias = torch.zeros(*query.shape[:3], key.shape[2])
        if options.get("is_causal"):
            attn_mask = ~self.hidden(query.shape[2], key.shape[2])
        if attn_mask is not None:
            bias = bias.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else bias + attn_mask
        scale = options.get("scale", query.shape[-1] ** -0.5)
        return self.function(scale, options.get("dropout_p", 0), query.dtype).apply(query, key, value, bias)

    def function(self, scale: float, rate: float, dtype: Any) -> Any:
        def rounded(tensor: Any) -> Any:
            return tensor.to(dtype).float()

        class Fused(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, *inputs: Any) -> Any:
                query, key, value, bias = (tensor.float() for tensor in inputs)
                weights = self.weights(self.scores(query @ key.mT * scale, bias))
                kept = self.kept(weights.shape, rate) if rate else 1
                output = rounded(rounded(weights * kept) @ value)
                context.kept_for_backward = (query, key, value, weights, kept, output.clone())
                return output.to(dtype)

            @staticmethod
            def backward(context: Any, upstream: Any) -> Any:
                query, key, value, weights, kept, output = context.kept_for_backward
                kept, upstream = self.kept_in_backward(kept, rate), upstream.float()
                of_weights = upstream @ value.mT * kept
                of_scores = rounded(rounded(weights) * (of_weights - (upstream * output).sum(-1, keepdim=True)))
                of_value = rounded(weights * kept).mT @ upstream
                return self.gradients(of_scores @ key * scale, of_scores.mT @ query * scale, of_value, of_scores)

        return Fused


class LosesTheLastTile(Kernel):
    def scores(self, products: Any, bias: Any) -> Any:
        whole_tiles = max(products.shape[-1] // 64 * 64, 64)
        return (products + bias).masked_fill(torch.arange(products.shape[-1]) >= whole_tiles, -math.inf)


class ScoresItsPadding(Kernel):
    def weights(self, scores: Any) -> Any:
        keys = scores.shape[-1]
        return torch.nn.functional.pad(scores, (0, -keys % 128)).softmax(-1)[..., :keys]


class KeepsTheMaximum(Kernel):
    def weights(self, scores: Any) -> Any:
        return scores.exp() / scores.exp().sum(-1, keepdim=True)


class AlignsCausalToTheEnd(Kernel):
    def hidden(self, queries: int, keys: int) -> Any:
        return ~torch.ones(queries, keys, dtype=torch.bool).tril(max(keys - queries, 0))


class UsesTheFirstSamplesMask(Kernel):
    def scores(self, products: Any, bias: Any) -> Any:
        return products + bias[:1]


class WrapsItsMask(Kernel):
    def scores(self, products: Any, bias: Any) -> Any:
        return products + bias.flatten()[torch.arange(bias.numel()) % 2 ** huge.MASK_BITS["cpu"][0]].view(bias.shape)


class DealsHeadsInTurn(Kernel):
    def shared(self, tensor: Any, group: int) -> Any:
        return tensor.repeat(1, group, 1, 1)


class DropsInSixteenths(Kernel):
    def kept(self, shape: Any, rate: float) -> Any:
        return (torch.rand(shape) >= round(rate * 16) / 16) / (1 - rate)


class ForgetsToScale(Kernel):
    def kept(self, shape: Any, rate: float) -> Any:
        return torch.rand(shape) >= rate


class DropsAlikeInEachHead(Kernel):
    def kept(self, shape: Any, rate: float) -> Any:
        return super().kept(shape[2:], rate).expand(shape)


class DropsAlikeInEachTile(Kernel):
    def kept(self, shape: Any, rate: float) -> Any:
        return super().kept(shape, rate)[:, :, torch.arange(shape[2]) % 60]


class DropsAlikeInEachCall(Kernel):
    def kept(self, shape: Any, rate: float) -> Any:
        torch.default_generator.manual_seed(5)
        return super().kept(shape, rate)


class WrapsItsDropout(Kernel):
    def kept(self, shape: Any, rate: float) -> Any:
        return super().kept([2 ** huge.DROPOUT_BITS["cpu"]], rate).repeat(2)[: shape.numel()].view(shape)


class DrawsAgainInBackward(Kernel):
    def kept_in_backward(self, kept: Any, rate: float) -> Any:
        return self.kept(kept.shape, rate)


class RefusesLargeHeadsInBackward(Kernel):
    def gradients(self, query: Any, key: Any, value: Any, bias: Any) -> tuple[Any, ...]:
        if query.shape[-1] > 64:
            raise RuntimeError("Expected is_sm80 || is_sm90 to be true, but got false.")
        return query, key, value, bias


def damaging_gradient(position: int, kind: str) -> Kernel:
    class Damaging(Kernel):
        def gradients(self, *gradients: Any) -> tuple[Any, ...]:
            return tuple(DAMAGE[kind](each) if index == position else each for index, each in enumerate(gradients))

    return Damaging()


def installed(kernel: Kernel) -> Callable[[], None]:
    """The stand-in takes the place of every back end, and of every dtype that the CPU lacks."""

    def apply() -> None:
        torch.nn.functional.scaled_dot_product_attention = kernel
        backends.using = lambda _run, backend, *_inputs, **_options: contextlib.nullcontext(backend)
        backends.need_arithmetic = lambda _run, _dtype: None

    return apply


def faulty(kernel: Kernel, glob: str, says: str) -> Sabotage:
    return Sabotage(type(kernel).__name__, f"attention/{glob}", installed(kernel), says=says)


def in_float16() -> None:
    huge._dtype = lambda _run: torch.float16


def gpu_with(*, free_gibibytes: float) -> Callable[[], None]:
    def apply() -> None:
        torch.cuda.mem_get_info = lambda: (free_gibibytes * 2**30, 80 * 2**30)
        torch.cuda.manual_seed = lambda _seed: None
        torch.ones = (lambda real: lambda *shape, device=None, **options: real(*shape, **options))(torch.ones)

    return apply


def crashing_with_129_keys(real: Any) -> Any:
    return lambda *inputs, **options: segfault(None) if inputs[1].shape[2] == 129 else real(*inputs, **options)


HEALTHY = installed(Kernel())
TOO_LARGE = together(HEALTHY, wrap(ATTENTION, DAMAGE["1% too large"]))
ON_A_T4 = installed(RefusesLargeHeadsInBackward())
NO_KERNEL = fail(RuntimeError("No available kernel. Aborting execution."))
TOPICS = ("shapes", "masks", "layouts", "extremes", "dropout")

SABOTAGES = [
    Sabotage("a GPU's roundings", "attention/ordinary", HEALTHY, "pass"),
    *[Sabotage("a GPU's roundings", f"attention/{topic}[cudnn]", HEALTHY, "pass") for topic in TOPICS],
    Sabotage("a GPU's roundings", "attention/huge-*", together(HEALTHY, in_float16), "pass"),
    *[Sabotage("1% too large", f"attention/{name}", TOO_LARGE) for name in (*TOPICS, "huge-mask", "ordinary[float16]")],
    *damaged(FLOAT32, ATTENTION, *USUAL),
    *[
        Sabotage(f"{name}: 1% too large", FLOAT32, installed(damaging_gradient(position, "1% too large")), says=name)
        for position, name in enumerate(("the query's gradient", "the key's gradient", "the value's gradient"))
    ],
    faulty(damaging_gradient(0, "one NaN"), "ordinary[bfloat16]", "the query's gradient from the default kernel holds"),
    faulty(damaging_gradient(3, "1% too large"), "masks[efficient]", "the bias's gradient"),
    faulty(damaging_gradient(2, "1% too large"), "huge-mask", "the value's gradient"),
    faulty(LosesTheLastTile(), "ordinary", "197 keys"),
    faulty(ScoresItsPadding(), "extremes[cudnn]", "scores near -128"),
    faulty(KeepsTheMaximum(), "extremes[flash]", "NaN or infinity"),
    faulty(AlignsCausalToTheEnd(), "shapes[flash]", "40 queries, 130 keys, causal"),
    faulty(UsesTheFirstSamplesMask(), "masks[cudnn]", "right padding"),
    faulty(DealsHeadsInTurn(), "layouts[flash]", "2 of the heads have keys"),
    faulty(DropsInSixteenths(), "dropout[cudnn]", "the share of weights that are dropped, 0.12"),
    faulty(ForgetsToScale(), "dropout[flash]", "the output"),
    faulty(DropsAlikeInEachHead(), "dropout[flash]", "the correlation of what is dropped in heads"),
    faulty(DropsAlikeInEachTile(), "dropout[flash]", "two queries drop the very same keys"),
    faulty(DropsAlikeInEachCall(), "dropout[flash]", "two calls in a row"),
    faulty(DrawsAgainInBackward(), "dropout[flash]", "the query's gradient"),
    faulty(WrapsItsMask(), "huge-mask", "rows from row 341 of head 0"),
    faulty(WrapsItsDropout(), "huge-dropout", "the correlation of the noise of heads"),
    faulty(ForgetsToScale(), "huge-dropout", "the variance of a head's noise"),
    faulty(DrawsAgainInBackward(), "huge-dropout", "backward's mask"),
    Sabotage("a refusal", "attention/masks[math]", wrap("_fused_sdp_choice", NO_KERNEL), "skipped", "refuses it"),
    Sabotage("accepted, and raises", "attention/masks[math]", wrap(ATTENTION, NO_KERNEL), "error", "No available"),
    Sabotage("torch 2.1 on a T4", "attention/ordinary[float16]", ON_A_T4, "pass", "heads larger than 64"),
    Sabotage("torch 2.1 on a T4", "attention/shapes[default]", ON_A_T4, "error", "Expected is_sm80"),
    Sabotage("not on a CPU", "attention/masks[efficient]", lambda: None, "skipped", "the efficient back end"),
    Sabotage("one crash", "attention/shapes[math]", patch(ATTENTION, crashing_with_129_keys), "crash", "129 keys"),
    Sabotage("a small GPU", "attention/huge-mask", gpu_with(free_gibibytes=3), "skipped", "11 GiB", device="cuda"),
    Sabotage("no such call", BFLOAT16, patch(ATTENTION, lambda _: None), "skipped", "has no scaled_dot"),
]
