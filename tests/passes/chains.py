"""Seeded random graphs of the ops that the exact rules are about."""

import random

import numpy as np

from irtest.ir import Builder, TypeMismatch, dims, tensor

END = 2**63 - 1
BOUNDS = [0, 0, 1, 1, 2, 3, -1, -1, -2, -3, 9, -9, END, END, -END]


class Chain:
    """Each step takes a recent value and gives a new one. Some steps fail at some sizes."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.b = Builder()
        self.op = self.b.op
        pool = self.pick([[1, 2, 3, 4, 6], ["n", "m", 1, 2, 6], ["n", "m", None, 1, 4]])
        self.dtype = self.pick(["float32", "float32", "int64"])
        shapes = [self.rng.choices(pool, k=self.rng.randint(1, 4)) for _ in range(2)]
        self.values = [
            self.b.param(name, tensor(self.dtype, shape))
            for name, shape in zip("yx", shapes, strict=True)
        ]

    def build(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps = self.rng.sample(steps, self.rng.randint(2, 6))
        for _ in range(self.rng.randint(2, 9)):
            x = self.values[-1] if self.rng.random() < 0.85 else self.pick(self.values)
            try:
                value = self.pick(steps)(x, x.type.rank)
            except (TypeMismatch, IndexError):
                continue
            if value.type.rank is not None and value.type.rank <= 5:
                self.values.append(value)
        last = self.values[-1]
        self.b.function(self.op.shape_of(last) if self.rng.random() < 0.15 else last)
        return self.b.module()

    def pick(self, options):
        return self.rng.choice(options)

    def axis(self, rank):
        return self.pick(range(-rank, rank))

    def axes(self, rank, least=1):
        chosen = self.rng.sample(range(rank), self.pick(range(least, rank + 1)))
        return [axis - rank * self.pick([0, 1]) for axis in chosen]

    def size(self, x, axis):
        return self.op.gather(self.op.shape_of(x), [axis])

    def constant(self, x):
        sizes = [self.pick([n, 1]) if isinstance(n, int) else 1 for n in x.type.shape]
        shape = [1, *sizes][self.rng.randint(0, len(sizes) + 1) :]
        numbers = self.rng.choices([0.0, -0.0, 1, 1, -1, 2, 3], k=self.pick([1, 1, 2, 7]))
        return np.resize(np.array(numbers).astype(self.dtype), shape)

    def other(self, x):
        return self.pick([self.constant(x), self.constant(x), x, *self.values[-3:]])

    def step_transpose(self, x, rank):
        return self.op.transpose(x, perm=self.rng.sample(range(rank), rank))

    def step_merge(self, x, rank):
        at = self.pick(range(rank - 1))
        parts = [self.size(x, axis) for axis in range(rank)]
        parts[at : at + 2] = [self.pick([[-1], self.op.multiply(parts[at], parts[at + 1])])]
        return self.op.reshape(x, self.op.concat(*parts), zero_copies=self.pick([False, True]))

    def step_split_axis(self, x, rank):
        at, factor = self.pick(range(rank)), self.pick([1, 2, 3])
        parts = [self.size(x, axis) for axis in range(rank)]
        parts[at] = self.pick([[-1, factor], [factor, -1]])
        return self.op.reshape(x, self.op.concat(*parts))

    def step_reshape(self, x, rank):
        target = self.pick([[-1], [0, -1], [-1, 2], [2, -1, 1], [6], [0] * rank, [0, 0, -1]])
        return self.op.reshape(x, target, zero_copies=0 in target)

    def step_reshape_like(self, x, rank):
        return self.op.reshape(x, self.op.shape_of(self.pick(self.values)))

    def step_unsqueeze(self, x, rank):
        return self.op.unsqueeze(x, [self.axis(rank + 1)])

    def step_squeeze(self, x, rank):
        axes = [axis for axis, size in enumerate(x.type.shape) if not dims.differ(size, 1)]
        return self.op.squeeze(x, [self.pick(axes)])

    def step_expand(self, x, rank):
        sizes = [self.pick([1, 2, 3]) if size == 1 else 1 for size in (1, *x.type.shape)]
        like = self.op.shape_of(self.pick(self.values))
        return self.op.expand(x, self.pick([sizes, sizes[1:], like]))

    def step_tile(self, x, rank):
        return self.op.tile(x, self.rng.choices([1, 1, 1, 2, 2, 0], k=rank))

    def step_slice(self, x, rank):
        axes = self.axes(rank)[:2]
        starts, stops = (self.rng.choices(BOUNDS, k=len(axes)) for _ in range(2))
        steps = self.rng.choices([1, 1, 1, 2, -1, -1, -2], k=len(axes))
        return self.op.slice(x, starts, stops, axes, steps)

    def step_trim(self, x, rank):
        start, stop = self.pick([0, 1, 1, -2]), self.pick([END, END, -1, 3])
        return self.op.slice(x, [start], [stop], [self.pick([0, -1][:rank])], [1])

    def step_slice_by_size(self, x, rank):
        holder = self.pick([x, self.values[0]])
        bound = self.op.add(self.size(holder, self.axis(holder.type.rank)), self.pick([0, -1, 1]))
        bound = self.pick([bound, bound, self.op.negative(bound)])
        start, stop = self.rng.sample([bound, [self.pick(BOUNDS)]], 2)
        return self.op.slice(x, start, stop, [self.axis(rank)], [self.pick([1, 1, -1, 2])])

    def step_gather(self, x, rank):
        indices = self.pick([0, -1, 1, [0], [0, 1], [1, 0], [-1, -2], [-2, -1], [0, 2], [[0], [1]]])
        indices = self.pick([indices, indices, [-1, 0], [0, 0]])
        return self.op.gather(x, np.array(indices, np.int32), axis=self.axis(rank))

    def step_split(self, x, rank):
        axis, first = self.axis(rank), self.pick([0, 1, 2])
        rest = self.pick([self.op.subtract(self.size(x, axis), first), [1], [2]])
        parts = self.b.items(self.op.split(x, self.op.concat([first], rest), axis=axis))
        return self.pick([*parts, self.op.concat(*parts, axis=axis)])

    def step_concat(self, x, rank):
        parts = self.rng.choices([x, x, self.other(x)], k=self.rng.randint(1, 3))
        return self.op.concat(*parts, axis=self.pick([0, -1]))

    def step_pad(self, x, rank):
        if not rank:
            return x
        before, after = (self.rng.choices([0, 0, 0, 0, -1, -1, 1], k=rank) for _ in range(2))
        fill = np.array(self.pick([0, [5]]), self.dtype)
        return self.op.pad(x, before, after, fill, mode=self.pick(["constant", "edge"]))

    def step_binary(self, x, rank):
        name = self.pick(["add", "subtract", "multiply", "divide", "maximum", "minimum", "power"])
        return self.b.call(name, *self.rng.sample([x, self.other(x)], 2))

    def step_unary(self, x, rank):
        return self.b.call(self.pick(["negative", "relu", "absolute", "floor", "sign"]), x)

    def step_where(self, x, rank):
        name = self.pick(["less", "greater", "greater_equal", "equal"])
        condition = self.b.call(name, x, self.other(x))
        fixed = self.constant(x).astype(bool)
        condition = self.pick([condition, self.op.logical_not(condition), fixed])
        return self.op.where(condition, *self.rng.sample([x, self.other(x)], 2))

    def step_cast(self, x, rank):
        middle = self.pick(["float64", "float32", "float16", "int64", "bool"])
        return self.op.cast(self.op.cast(x, dtype=middle), dtype=self.dtype)

    def step_reduce(self, x, rank):
        name = self.pick(["reduce_sum", "reduce_max", "reduce_prod", "reduce_mean"])
        return self.b.call(name, x, self.axes(rank, least=0), keepdims=self.pick([False, True]))

    def step_softmax(self, x, rank):
        return self.op.softmax(x, axis=self.pick([-1, self.axis(rank)]))

    def step_matmul(self, x, rank):
        inner = x.type.shape[-1] if isinstance(x.type.shape[-1], int) else 2
        weight = np.random.default_rng(inner).normal(0, 3, (inner, 3)).astype(self.dtype)
        perm = [*range(rank - 2), rank - 1, rank - 2][:rank]
        return self.op.matmul(x, self.pick([weight, self.op.transpose(x, perm=perm)]))

    def step_range(self, x, rank):
        count = self.op.cast(self.op.squeeze(self.size(x, -1), [0]), dtype="int32")
        ramp = self.op.arange(np.array(0, np.int32), count, np.array(1, np.int32))
        return self.op.add(x, self.op.cast(ramp, dtype=self.dtype))


def random_chain(seed):
    return Chain(seed).build()
