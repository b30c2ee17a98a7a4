"""Torch modules as people write them."""

import torch
from torch import nn

INPUTS, UNITS = 2, 4

BLENDS = {
    "convex": lambda z, h, r: z * h + (1 - z) * r,
    "mirrored": lambda z, h, r: (1 - z) * h + r * z,
    "from_fresh": lambda z, h, r: r + z * (h - r),
    "from_state": lambda z, h, r: h + z * (r - h),
    "expanded": lambda z, h, r: h - z * h + z * r,
    "lerp": lambda z, h, r: torch.lerp(h, r, z),
}


class FusedGru(nn.Module):
    """Reset before, with one matrix and one sigmoid for both gates."""

    def __init__(self, blend="convex"):
        super().__init__()
        self.blend = BLENDS[blend]
        self.gates = nn.Linear(INPUTS + UNITS, 2 * UNITS)
        self.candidate = nn.Linear(INPUTS + UNITS, UNITS)
        self.head = nn.Linear(UNITS, 1)

    def forward(self, u, h):
        reset, update = torch.sigmoid(self.gates(torch.cat([u, h], -1))).chunk(2, -1)
        fresh = torch.tanh(self.candidate(torch.cat([u, reset * h], -1)))
        return self.head(h), self.blend(update, h, fresh)


class FusedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.outer = nn.Linear(UNITS, 4 * UNITS), nn.Linear(INPUTS, 4 * UNITS)
        self.head = nn.Linear(UNITS, 1)

    def forward(self, u, state):
        h, c = state
        i, f, g, o = (self.outer(u) + self.inner(h)).chunk(4, -1)
        c = torch.sigmoid(f + 1) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(c)
        return self.head(h), (h, c)


class PackedLstm(FusedLstm):
    def forward(self, u, state):
        y, (h, c) = super().forward(u, state.chunk(2, -1))
        return y, torch.cat([h, c], -1)


class Leaky(nn.Module):
    """A cell that has no name: an Euler step with learned time constants."""

    def __init__(self):
        super().__init__()
        self.rates = nn.Parameter(torch.randn(UNITS))
        self.inner, self.outer = nn.Linear(UNITS, UNITS), nn.Linear(INPUTS, UNITS)

    def forward(self, u, h):
        h = h + 0.5 * nn.functional.softplus(self.rates) * (torch.tanh(self.inner(h) + self.outer(u)) - h)
        return h[:, :1], h


class Stock(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell, self.head = cell(INPUTS, UNITS), nn.Linear(UNITS, 1)

    def forward(self, u, state):
        state = self.cell(u, state)
        return self.head(state[0] if isinstance(state, tuple) else state), state


def zero_state(cell, samples):
    h = torch.zeros(samples, UNITS * (2 if isinstance(cell, PackedLstm) else 1))
    pair = type(cell) is FusedLstm or isinstance(getattr(cell, "cell", None), nn.LSTMCell)
    return (h, h.clone()) if pair else h


class Looped(nn.Module):
    """A Python loop over a batch-first sequence."""

    def __init__(self, cell, last_only=False):
        super().__init__()
        self.step, self.last_only = cell, last_only

    def forward(self, u):
        state, outputs = zero_state(self.step, u.shape[0]), []
        for k in range(u.shape[1]):
            y, state = self.step(u[:, k], state)
            outputs.append(y)
        return outputs[-1] if self.last_only else torch.stack(outputs, 1)


class Network(nn.Module):
    """Scalers, a stock layer, an MLP head and a skip connection."""

    def __init__(self, layer, **options):
        super().__init__()
        self.rnn = layer(INPUTS, UNITS, batch_first=True, **options)
        self.head = nn.Sequential(nn.Linear(UNITS, 3), nn.ReLU(), nn.Dropout(0.5), nn.Linear(3, 1))
        self.register_buffer("mean", torch.tensor([0.3, -0.2]))

    def forward(self, u, state=None):
        states, last = self.rnn((u - self.mean) / 2.5, state)
        y = 3 * self.head(states) + u[..., :1]
        return y if state is None else (y, last)
