import numpy as np
import pytest

from tests.frontends.onnx.rules.kernels import floats, like_the_kernel, one_node


def attention(seed):
    """A call of `GroupQueryAttention`, which now and then breaks one of the kernel's rules."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def chance(share):
        return rng.random() < share

    batch, new, past = pick(1, 1, 2, 3), pick(1, 1, 2, 5), pick(None, 0, 1, 4, 9)
    shared, times, each = pick(1, 2), pick(1, 2, 3), pick(16, 16, 32, 32, 8)
    count, dtype = shared * times, pick("float32", "float32", "float32", "float16")
    total = (past or 0) + new if chance(0.7) else int(rng.integers(0, 11))
    lasts = np.full(batch, total - 1) if chance(0.4) else rng.integers(0, max(total, 1), batch)
    if chance(0.15):
        lasts[0] = rng.integers(-1, 12)

    def draw(*shape):
        return floats(rng, *shape, dtype=dtype)

    inputs = [draw(batch, new, heads * each) for heads in (count, shared, shared)]
    if chance(0.3):
        inputs = [np.concatenate(inputs, -1), None, None]
    inputs += [None if past is None else draw(batch, shared, past, each) for _ in "kv"]
    inputs += [np.int32(lasts).reshape(pick([-1], [-1, 1])), np.full(pick([], [1]), total, "i4")]
    attrs = {"num_heads": count, "kv_num_heads": shared}
    if chance(0.6):
        table = pick(8, 16, 16, 16), pick(8, max(each // 2, 8))
        inputs += [draw(*table), draw(*table)]
        attrs |= {"do_rotary": pick(1, 1, 1, 0), "rotary_interleaved": pick(0, 1)}
    else:
        inputs += [None, None]
    ids = rng.integers(pick(0, 0, 0, -1), 10, (batch, new + pick(0, 0, 0, 1, -1)))
    bias = draw(pick(1, batch), pick(1, count), new, total + pick(0, 0, 0, 0, 0, 1))
    # The kernel would read past the end of a shorter bias.
    bias = bias if lasts.max() < total else None
    inputs += [x if chance(0.25) else None for x in (ids, bias, draw(count))]
    options = {"scale": 0.5, "softcap": 1.5, "smooth_softmax": 1}
    options |= pick(*[{"local_window_size": pick(1, 2, 3)}] * 3, {"causal": 0})
    attrs |= {name: value for name, value in options.items() if chance(0.35)}
    constants = [at for at in (5, 6, 7, 8) if chance(0.5)]
    model = one_node("GroupQueryAttention", inputs, 3, constants, chance(0.3), **attrs)
    return *model, 2e-5 if dtype == "float32" else 2e-2


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 700), marks=pytest.mark.slow)], ids=str
)
def test_attention_gives_and_refuses_what_the_kernel_does(seeds):
    ran = [like_the_kernel(*attention(seed)) for seed in seeds]
    assert 0.25 < np.mean(ran) < 0.75


def rotation(seed):
    rng = np.random.default_rng(seed)
    batch, length, heads, pairs, spare = rng.integers([1, 1, 1, 1, 0], [3, 6, 4, 5, 2]).tolist()
    each = 2 * pairs + 4 * spare
    shapes = (batch, heads, length, each), (batch, length, heads * each)
    attrs = {"interleaved": int(rng.integers(2))}
    if spare or seed % 2:
        attrs |= {"num_heads": heads, "rotary_embedding_dim": 2 * pairs * spare}
    tables = floats(rng, 2, int(rng.choice([4, 9, 9])), pairs)
    return rng, floats(rng, *shapes[rng.integers(2)]), (batch, length), tables, attrs


def test_rotation_gives_and_refuses_what_the_kernel_does():
    ran = []
    for seed in range(60):
        rng, x, tokens, tables, attrs = rotation(seed)
        shape = [(), (1,), tokens, tokens, (1, tokens[1])][rng.integers(5)]
        inputs = [x, rng.integers(-(seed % 5 == 0), 6, shape), *tables]
        model = one_node("RotaryEmbedding", inputs, symbolic=seed % 3 == 0, **attrs)
        ran.append(like_the_kernel(*model))
    assert 0.25 < np.mean(ran) < 0.75


def test_the_standard_rotation():
    for seed in range(1, 30, 2):
        rng, x, tokens, _, attrs = rotation(seed)
        pairs = attrs["rotary_embedding_dim"] or x.size // np.prod(tokens) // attrs["num_heads"]
        tables, ids = floats(rng, 2, 9, pairs // 2), rng.integers(0, 9, tokens)
        inputs = [x, *tables, ids] if seed % 3 else [x, *tables[:, ids]]
        assert like_the_kernel(*one_node("RotaryEmbedding", inputs, domain="", **attrs))
