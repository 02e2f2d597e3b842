"""The operations. One row is one probe's worth of calls; its inputs name the arguments and give their sizes."""

from __future__ import annotations

import functools

from probes.families.sweep import inputs as on
from probes.families.sweep.operation import FULL, REAL, Operation

COMPLEX = (*REAL, "complex64")
WHOLE = (*REAL, "int64")

product = functools.partial(Operation, dtypes=COMPLEX)
exact = functools.partial(Operation, accumulates=False)
pointwise = functools.partial(exact, nan="pointwise")
ordering = functools.partial(exact, dtypes=WHOLE, nan="rule")
# torch promises nothing about NaN in a factorisation.
algebra = functools.partial(exact, dtypes=(*FULL, "complex64"), nan="undefined")
fourier = functools.partial(exact, dtypes=FULL)
attending = functools.partial(exact, apart="overlap")
convolution = functools.partial(Operation, apart="unit")
centring = functools.partial(Operation, centres=True)

ATTEND = "F.scaled_dot_product_attention(Q, K, V"
SCORES = "Q @ K.mT / e**0.5"
PICKED = "result[0], x.gather(-1, result[1].view(*x.shape[:-1], -1))"
# cuBLAS is sure to take only rows times columns. Which other layouts it takes depends on its version and the GPU:
# https://github.com/pytorch/pytorch/pull/169961
INT_MM_ON_CUDA = {
    "inputs": on.ALIGNED_PRODUCTS,
    "source": "torch._int_mm(A, W.T)",
    "reference": "A @ W.T",
    "declines": "CUBLAS_STATUS_NOT_SUPPORTED",
}

# fmt: off
OPERATIONS = (
    product("mm", on.PRODUCTS, "torch.mm(A, B)", dtypes=(*COMPLEX, "int64")),
    product("addmm", on.PRODUCTS,
        "torch.addmm(C, A, B, beta=0.5, alpha=2); torch.addmm(nans, A, B, beta=0); C.addmm_(A, B)"),
    product("mv", on.PRODUCTS,
        "torch.mv(A, v); torch.addmv(w, A, v, beta=0.5, alpha=2); torch.addmv(nan, A, v, beta=0)"),
    Operation("int_mm", on.PRODUCTS, "torch._int_mm(A, B)", ("int8",), reference="A @ B", cuda=INT_MM_ON_CUDA),
    product("dot", on.VECTORS, "torch.dot(u, v)"),
    product("addr", on.PRODUCTS, "torch.addr(C, w, bias, beta=0.5); torch.addr(nans, w, bias, beta=0)"),
    product("bmm", on.BATCHED_PRODUCTS, "torch.bmm(A, B)", dtypes=(*COMPLEX, "int64")),
    product("baddbmm", on.BATCHED_PRODUCTS,
        "torch.baddbmm(C, A, B, beta=0.5, alpha=2); torch.baddbmm(nans, A, B, beta=0)"),
    Operation("addbmm", on.FOLDED_PRODUCTS, "torch.addbmm(S, P, Q, beta=0.5)", apart="precision"),
    Operation("matmul", on.FOLDED_PRODUCTS, "torch.matmul(A, M); torch.matmul(W, B); torch.matmul(A, v)"),
    Operation("linear", on.FOLDED_PRODUCTS, "F.linear(A, W, bias)"),
    Operation("einsum", on.BATCHED_PRODUCTS, "torch.einsum('bmk,bkn->bnm', A, B)"),
    Operation("cdist", on.DISTANCES, "torch.cdist(x, y); torch.cdist(x, y, p=1)"),
    Operation("cosine_similarity", on.DISTANCES, "F.cosine_similarity(x, z, dim=-1)"),

    Operation("sum", on.ROWS, "torch.sum(x, -1); torch.sum(x, -2); torch.sum(t, (0, 1, 2))", WHOLE),
    Operation("mean", on.ROWS, "torch.mean(x, -1); torch.mean(t, (0, 1)); torch.mean(t)"),
    Operation("nansum", on.ROWS, "torch.nansum(x, -1)", nan="rule"),
    exact("prod", on.ROWS, "torch.prod(factors, -1); torch.cumprod(factors, -2)", FULL),
    centring("var", on.ROWS, "torch.var(x, -1, False); torch.std(t, (0, 1), False)"),
    Operation("norm", on.ROWS,
        "linalg.vector_norm(x, 2, -1); linalg.vector_norm(x, 1, -2); linalg.vector_norm(t, float('inf'))"),
    centring("logsumexp", on.ROWS, "torch.logsumexp(x, -1)"),
    exact("max", on.ROWS, "torch.max(x, -1); torch.min(x, -2); torch.max(t)", WHOLE),
    exact("amax", on.ROWS, "torch.amax(x, -1); torch.amin(x, -2)"),
    exact("aminmax", on.ROWS, "torch.aminmax(x, dim=-1); torch.aminmax(t)", backward=False),
    ordering("nonzero", on.POINTS, "torch.nonzero(picked); torch.any(chosen, -2)", dtypes=("float32",)),
    ordering("argmax", on.ROWS, "torch.argmax(x, -1); torch.argmin(x, -2); torch.argmax(t)"),

    Operation("cumsum", on.ROWS, "torch.cumsum(x, -1); torch.cumsum(x, -2)", WHOLE),
    exact("cummax", on.SORTED, "torch.cummax(x, -1)"),
    centring("logcumsumexp", on.SORTED, "torch.logcumsumexp(x, -1)", apart="nan"),
    ordering("sort", on.SORTED,
        "torch.sort(x, dim=-1, stable=True); torch.sort(x, dim=-2, descending=True, stable=True)", apart="sign"),
    ordering("sort_1d", on.KEYS,
        "torch.sort(keys, stable=True); torch.sort(keys, descending=True, stable=True)", dtypes=("int64", "float32"),
        apart="sign"),
    # Which of two equal values these pick is unspecified, and with it their gradient.
    ordering("topk", on.SORTED,
        "torch.topk(x, (n + 1) // 2); torch.kthvalue(x, (n + 1) // 2)", unique=PICKED, backward=False, apart="sign"),
    exact("median", on.SORTED, "torch.median(x, -1)", apart="expanded", unique=PICKED, backward=False),
    ordering("unique", on.SORTED,
        "torch.unique(t, return_inverse=True, return_counts=True)", backward=False, nan="undefined"),
    ordering("searchsorted", on.SORTED, "torch.searchsorted(edges, x)"),

    exact("index_select", on.INDEXED, "torch.index_select(x, 0, i); torch.index_select(x, 1, j)"),
    exact("gather", on.INDEXED, "torch.gather(x, 0, I); torch.gather(x, 1, J)"),
    exact("index", on.INDEXED, "x[i]; x[i, j]; torch.take(x, I)"),
    exact("index_put", on.INDEXED,
        "torch.index_put(x, (i,), rows, accumulate=True); x.index_put_((order,), y); torch.index_copy(x, 0, order, y)"),
    Operation("index_add", on.INDEXED,
        "torch.index_add(x, 0, i, rows, alpha=2); x.index_add_(1, j, columns, alpha=2)", apart="precision"),
    exact("scatter", on.INDEXED, "torch.scatter(x, 1, orders, y); x.index_fill_(1, j, 2)"),
    Operation("scatter_add", on.INDEXED, "torch.scatter_add(x, 0, I, rows); x.scatter_add_(1, J, columns)"),
    exact("scatter_reduce", on.INDEXED,
        "torch.scatter_reduce(x, 0, I, rows, 'amax'); torch.scatter_reduce(x, 0, I, rows, 'mean', include_self=False)"),
    Operation("embedding", on.INDEXED, "F.embedding(bags, x)", apart="precision"),
    Operation("embedding_bag", on.INDEXED,
        "F.embedding_bag(bags, x); F.embedding_bag(bags, x, mode='sum', per_sample_weights=shares)",
        apart="precision"),
    exact("masked", on.POINTS, "torch.where(chosen, x, y); x.masked_fill_(chosen, 2); torch.masked_select(t, picked)"),
    exact("copy", on.POINTS, "x.copy_(y); torch.cat([x, y], -1)"),
    exact("narrow_copy", on.POINTS, "torch.narrow_copy(x, -1, n // 3, n - n // 3)", backward=False, apart="out"),
    exact("rearrange", on.POINTS, "torch.flip(x, [-1]); torch.roll(x, 2, -2); torch.triu(x, 1); x.tril_()"),

    pointwise("arithmetic", on.POINTS, "torch.add(x, row, alpha=2); torch.div(x, p); torch.lerp(x, y, p)"),
    pointwise("clamp", on.POINTS, "torch.clamp(x, -0.5, 0.5); torch.maximum(x, y); F.relu(x)"),
    pointwise("exp", on.POINTS, "torch.exp(x); torch.log(p); torch.tanh(x); torch.sigmoid(x)"),
    pointwise("gelu", on.POINTS, "F.gelu(x); F.gelu(x, approximate='tanh')", apart="overlap out"),
    pointwise("activations", on.POINTS,
        "F.silu(x); F.softplus(x); F.logsigmoid(x); F.elu(x); F.hardshrink(x); F.softshrink(x)", apart="tails"),

    algebra("solve", on.SQUARES, "linalg.solve(A, R); linalg.solve(A, Z, left=False)", apart="threads"),
    algebra("inv", on.MATRICES, "linalg.inv(A)"),
    algebra("det", on.MATRICES, "linalg.slogdet(A)", unique="result[1], result[0]"),
    algebra("cholesky", on.SQUARES, "linalg.cholesky(S); torch.cholesky_solve(R, L)"),
    algebra("solve_triangular", on.MATRICES, "linalg.solve_triangular(L, R, upper=False)"),
    algebra("lstsq", on.TALL, "linalg.lstsq(T, Y)", unique="result[0]"),
    algebra("lstsq_deficient", on.TALL,
        "linalg.lstsq(D, Y, driver='gelsy')", unique="result[0]", reference="[linalg.pinv(D) @ Y]",
        cuda={"unavailable": "CUDA's only driver for least squares, gels, needs matrices of full rank"}),
    algebra("pinv", on.MATRICES, "linalg.pinv(D)"),
    algebra("qr", on.MATRICES, "linalg.qr(T)", unique="result[0] @ result[1], result[1].abs()"),
    algebra("eigh", on.MATRICES,
        "linalg.eigh(S)", unique="result[1] * result[0][..., None, :] ** 2 @ result[1].mH, result[0]", condition="n"),
    algebra("svd", on.MATRICES,
        "linalg.svd(T, full_matrices=False)",
        unique="result[0] * result[1][..., None, :] ** 2 @ result[2], result[1]", condition="n"),
    algebra("matrix_exp", on.MATRICES, "linalg.matrix_exp(A)"),

    fourier("fft", on.SIGNALS, "fft.fft(x); fft.ifft2(x)", dtypes=("complex64", "float32")),
    fourier("rfft", on.SIGNALS, "fft.rfft(x, dim=-2); fft.rfft2(x); fft.irfft(x, 2 * n)"),

    Operation("conv1d", on.SEQUENCES, "F.conv1d(x, K, bias, padding=2, dilation=2)"),
    convolution("conv2d", on.IMAGES, "F.conv2d(x, K, bias, padding=1)"),
    Operation("conv2d_depthwise", on.DEPTHWISE, "F.conv2d(x, D, stride=2, groups=c)"),
    convolution("conv2d_grouped", on.GROUPED, "F.conv2d(x, G, bias, dilation=2, groups=2)"),
    convolution("conv_transpose2d", on.IMAGES, "F.conv_transpose2d(x, T, bias, stride=2)"),
    convolution("conv3d", on.VOLUMES, "F.conv3d(x, K, bias, padding=1)", apart="small+unit"),
    exact("max_pool1d", on.POOLED_SEQUENCES, "F.max_pool1d(x, 3, 2, 1)"),
    exact("max_pool2d", on.POOLED, "F.max_pool2d(x, 3, 2, 1); F.adaptive_max_pool2d(x, (3, 2))"),
    Operation("avg_pool2d", on.POOLED, "F.avg_pool2d(x, 3, 2, 1, count_include_pad=False); F.avg_pool2d(x, (h, w))"),
    Operation("adaptive_avg_pool2d", on.POOLED, "F.adaptive_avg_pool2d(x, (1, 2)); F.adaptive_avg_pool2d(x, 1)"),
    exact("max_pool3d", on.POOLED_VOLUMES, "F.max_pool3d(x, 2, 2, 1); F.adaptive_max_pool3d(x, 2)"),
    Operation("avg_pool3d", on.POOLED_VOLUMES,
        "F.avg_pool3d(x, 2, 1); F.adaptive_avg_pool3d(x, (1, 1, 2))", apart="precision out"),
    exact("interpolate", on.RESAMPLED,
        "F.interpolate(x, scale_factor=2); F.interpolate(x, (5, 11), mode='bilinear'); "
        "F.interpolate(x, (5, 4), mode='bicubic', antialias=True)"),
    exact("unfold", on.RESAMPLED, "F.unfold(x, 2, padding=1)"),
    exact("interpolate3d", on.RESAMPLED_VOLUMES, "F.interpolate(x, (3, 5, 7), mode='trilinear')"),
    exact("grid_sample", on.RESAMPLED, "F.grid_sample(x, grid, align_corners=False)", FULL),
    exact("pad", on.POOLED,
        "F.pad(x, (2, 1, 0, 2)); F.pad(x, (2, 1, 0, 2), 'reflect'); F.pad(x, (2, 1, 0, 2), 'replicate')"),

    centring("batch_norm", on.NORMALISED,
        "F.batch_norm(t, None, None, scale, shift, training=True); F.batch_norm(x, mean, variance, scale, shift)"),
    centring("group_norm", on.NORMALISED, "F.group_norm(x, min(c, 2), scale, shift)", apart="precision"),
    centring("instance_norm", on.NORMALISED,
        "F.instance_norm(x, weight=scale, bias=shift)", apart="small+unit+batching"),
    centring("layer_norm", on.FEATURES, "F.layer_norm(x, (n,), scale, shift)", apart="precision"),
    Operation("rms_norm", on.FEATURES, "F.rms_norm(x, (n,), scale, 1e-5)"),

    centring("softmax", on.ROWS, "torch.softmax(x, -1); torch.softmax(x, -2)"),
    centring("log_softmax", on.ROWS, "torch.log_softmax(x, -1); torch.log_softmax(x, -2)", condition="2"),
    Operation("cross_entropy", on.CLASSES,
        "F.cross_entropy(x, label, weight, label_smoothing=0.125); F.cross_entropy(maps, labels, reduction='none')",
        condition="2"),
    Operation("nll_loss", on.CLASSES, "F.nll_loss(x, label)"),
    Operation("nll_loss2d", on.CLASSES, "F.nll_loss(t, targets, weight)"),
    Operation("losses", on.LOSSES,
        "F.mse_loss(x, y); F.smooth_l1_loss(x, y); F.binary_cross_entropy_with_logits(x, p)"),

    attending("attention", on.ATTENTION,
        f"{ATTEND})", accumulates=True, centres=True, reference=f"({SCORES}).softmax(-1) @ V"),
    attending("attention_causal", on.ATTENTION,
        f"{ATTEND}, is_causal=True)",
        reference=f"({SCORES} + torch.full((l, s), -torch.inf).triu(1)).softmax(-1) @ V"),
    attending("attention_masked", on.ATTENTION, f"{ATTEND}, bias)", reference=f"({SCORES} + bias).softmax(-1) @ V"),
    attending("attention_grouped", on.ATTENTION,
        "F.scaled_dot_product_attention(Q, K1, V1, seen, enable_gqa=True)",
        reference="(Q @ K1.mT / e**0.5).masked_fill(~seen, -torch.inf).softmax(-1) @ V1"),
)
# fmt: on
BY_NAME = {operation.name: operation for operation in OPERATIONS}
