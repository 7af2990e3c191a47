import numpy as np
import onnx
from onnx import numpy_helper

WIDTH = 32

LAYER = """
  n{at} = LayerNormalization(h{at}, gain{at})
  q{at} = MatMul(n{at}, wq{at})
  k{at} = MatMul(n{at}, wk{at})
  kt{at} = Transpose(k{at})
  scores{at} = MatMul(q{at}, kt{at})
  probs{at} = Softmax(scores{at})
  v{at} = MatMul(n{at}, wv{at})
  mixed{at} = MatMul(probs{at}, v{at})
  r{at} = Add(h{at}, mixed{at})
  up{at} = MatMul(r{at}, wu{at})
  act{at} = Tanh(up{at})
  down{at} = MatMul(act{at}, wd{at})
  {last}
"""
GATE = """
  turned = Transpose<perm = [1, 0]>(down{at})
  pooled = MatMul(turned, gain{at})
  h{next} = Add(r{at}, pooled)
"""


def transformer(layers=8, gated=None):
    """Over 32 tokens. The layer `gated` pools them by a vector, which onnxruntime fuses wrongly."""
    rng, body, weights = np.random.default_rng(0), "", {}
    for at in range(layers):
        last = GATE if at == gated else "h{next} = Add(r{at}, down{at})"
        body += LAYER.format(at=at, last=last.format(at=at, next=at + 1))
        weights[f"gain{at}"] = rng.uniform(0.1, 0.6, WIDTH)
        weights |= {f"w{x}{at}": rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)) for x in "qkvud"}
    square = f"float[{WIDTH},{WIDTH}]"
    header = f'<ir_version: 10, opset_import: ["" : 21]> main ({square} h0) => ({square} h{layers})'
    model = onnx.parser.parse_model(f"{header} {{{body}}}")
    tensors = (numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items())
    model.graph.initializer.extend(tensors)
    return model
