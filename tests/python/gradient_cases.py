"""The backward operators, called as AOTAutograd's graphs call them."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten
ALL = [True, True, True]


def weights(*shape):
    return torch.arange(torch.Size(shape).numel()).view(shape).sin() / 4


def convolution(x, shape, stride=1, padding=0, dilation=1, groups=1, output_padding=None):
    steps = [[each] * (x.dim() - 2) for each in (stride, padding, dilation, output_padding or 0)]
    options = (*steps[:3], output_padding is not None, steps[3], groups)
    # Rounding to sixteenths makes the long sums exact in any order.
    x, w = (x * 4).round() / 4, (weights(*shape) * 16).round() / 16
    result = aten.convolution(x, w, None, *options)
    return aten.convolution_backward(result.sign(), x, w, [result.shape[1]], *options, ALL)


def max_pool(x, rank, window, stride, padding, ceil_mode=False):
    options = ([window] * rank, [stride] * rank, [padding] * rank, [1] * rank, ceil_mode)
    result, indices = getattr(aten, f"max_pool{rank}d_with_indices")(x, *options)
    backward = getattr(aten, f"max_pool{rank}d_with_indices_backward")
    return backward(result.cos(), x, *options, indices)


def adaptive_max_pool(x, rank):
    result, indices = getattr(aten, f"max_pool{rank}d_with_indices")(x, [1] * rank)
    return getattr(aten, f"adaptive_max_pool{rank}d_backward")(result.cos(), x, indices)


def average_pool(x, rank, window, stride, padding, ceil_mode=False, count=True, divisor=None):
    options = ([window] * rank, [stride] * rank, [padding] * rank, ceil_mode, count, divisor)
    result = getattr(aten, f"avg_pool{rank}d")(x, *options)
    return getattr(aten, f"avg_pool{rank}d_backward")(result, x, *options)


def adaptive_average_pool(x, *sizes):
    result = getattr(F, f"adaptive_avg_pool{len(sizes)}d")(x, sizes)
    return getattr(aten, f"_adaptive_avg_pool{len(sizes)}d_backward")(result, x)


def padding(x, kind, *amounts):
    name = f"{kind}_pad{len(amounts) // 2}d"
    return getattr(aten, f"{name}_backward")(getattr(aten, name)(x, amounts).cos(), x, amounts)


def layer_norm(x, weight):
    _, mean, scale = aten.native_layer_norm(x, weight.shape, weight, weight, 0.1)
    return aten.native_layer_norm_backward(
        x.cos(), x, weight.shape, mean, scale, weight, weight, ALL
    )


def batch_norm(x, trains):
    x, w = x.double(), weights(4).double()
    # Eager PyTorch divides by the number of elements as integers.
    torch._check(x.numel() > 0)
    return aten.native_batch_norm_backward(x.cos(), x, w, w, w + 1, -w, w + 2, trains, 0.1, ALL)


def group_norm(x):
    x, w = x.double(), weights(4).double()
    torch._check(x.numel() > 0)
    sizes = (x.shape[0], 4, x.shape[2], 2)
    _, mean, scale = aten.native_group_norm(x, w, w, *sizes, 0.1)
    return aten.native_group_norm_backward(x.cos(), x, mean, scale, w, *sizes, ALL)


def attention(q, heads=4, causal=False, **options):
    torch._check(q.numel() > 0)
    q = q / 2
    operands = (q, q[:, :heads].cos(), q[:, :heads].sin())
    results = aten._scaled_dot_product_flash_attention_for_cpu(*operands, 0.0, causal, **options)
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
    return results, backward(q.tanh() / 4, *operands, *results, 0.0, causal, **options)


def hiding(column):
    """Hides some keys from every query, and every key from some queries."""
    return torch.where((column > 0) & (column.T > -1), 0.0, -torch.inf)


CASES = [
    lambda image: convolution(image, (6, 4, 3, 3), padding=1),
    lambda image: convolution(image, (6, 4, 1, 1)),
    lambda image: convolution(image, (6, 4, 3, 2), stride=2, padding=1),
    lambda image: convolution(image, (6, 2, 2, 2), stride=3, padding=2, dilation=2, groups=2),
    lambda image: convolution(image, (4, 1, 3, 3), stride=2, padding=1, groups=4),
    lambda image: convolution(torch.cat([image, -image], 1), (5, 8, 3, 2), stride=2, padding=1),
    lambda signal: convolution(signal.repeat(1, 5, 1).cumsum(1).sign(), (6, 10, 2), 1, 1, 2, 2),
    lambda image: convolution(image, (4, 1, 2, 3), padding=2, dilation=2, groups=4),
    lambda image: convolution(image, (8, 1, 3, 3), padding=1, groups=4),
    lambda image: convolution(image, (4, 3, 3, 3), stride=2, padding=1, groups=2, output_padding=1),
    lambda signal: convolution(signal, (4, 3, 2), dilation=3, output_padding=2),
    lambda signal: convolution(signal, (5, 4, 3), stride=2, padding=1),
    lambda video: convolution(video, (2, 4, 2, 2, 2), padding=1),
    lambda image: max_pool(image, 2, 3, 2, 1),
    lambda image: max_pool(image[0], 2, 2, 2, 0, ceil_mode=True),
    lambda video: max_pool(video, 3, 2, 1, 1),
    lambda image, video: (adaptive_max_pool(image, 2), adaptive_max_pool(video, 3)),
    lambda image: average_pool(image, 2, 2, 2, 0),
    lambda image: average_pool(image, 2, 3, 2, 1, ceil_mode=True, count=False),
    lambda image: average_pool(image, 2, 2, 3, 1, ceil_mode=True, divisor=5),
    lambda video: average_pool(video, 3, 2, 1, 1),
    lambda image, video: (
        adaptive_average_pool(image, 3, 9),
        adaptive_average_pool(video, 2, 1, 4),
    ),
    lambda signal: (padding(signal, "reflection", 2, 1), padding(signal, "replication", 0, 3)),
    lambda image: padding(image, "reflection", 2, 1, 0, 2),
    lambda image: padding(image, "replication", 2, -1, 1, 3),
    lambda video: padding(video, "reflection", 1, 1, 0, 1, 2, 0),
    lambda video: padding(video, "replication", 1, 1, 0, 1, 2, 0),
    lambda stack, row: layer_norm(stack, row),
    lambda image: (batch_norm(image, True), batch_norm(image, False)),
    lambda signal: group_norm(signal),
    lambda x, y: aten._softmax_backward_data(x, y.softmax(0), 0, x.dtype),
    lambda x, y: aten._log_softmax_backward_data(x, y.log_softmax(1), -1, x.dtype),
    lambda image: attention(image, causal=True),
    lambda image, column: attention(image, heads=2, attn_mask=hiding(column), scale=0.3),
    lambda x, ids: aten.embedding_dense_backward(x[..., None] * weights(3), ids, 40, 2, False),
    lambda x, ids: aten.embedding_dense_backward(x[..., None] * weights(3), ids, 40, -1, True),
]
