"""Cases for `test_aten_operators.py`."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.manual_seed(0)
lstm = nn.LSTM(4, 20, num_layers=2, bidirectional=True).requires_grad_(False)
projecting = nn.LSTM(4, 6, bias=False, batch_first=True, proj_size=3).requires_grad_(False)
gru = nn.GRU(4, 5, num_layers=2, bidirectional=True, batch_first=True).requires_grad_(False)
relu_rnn = nn.RNN(4, 3, nonlinearity="relu", bidirectional=True).requires_grad_(False)
tanh_rnn = nn.RNN(4, 17, num_layers=2).double().requires_grad_(False)


def packed(layer, x):
    lengths = (x[:, :, 0] > 0).sum(0).clamp(min=1)
    output, state = layer(pack_padded_sequence(x, lengths, enforce_sorted=False))
    return output.data, output.batch_sizes.sum(), *pad_packed_sequence(output, True, -1.0), state


CASES = [
    lambda signal: lstm(signal.mT),
    lambda signal: projecting(signal.mT),
    lambda signal: gru(signal.mT, signal.new_ones(4, len(signal), 5)),
    lambda signal: (relu_rnn(signal.mT), tanh_rnn(signal.mT.double()), lstm(signal.sum(2))),
    lambda signal: (packed(lstm, signal.mT)[2:], packed(gru, signal.mT)[1:]),
]
