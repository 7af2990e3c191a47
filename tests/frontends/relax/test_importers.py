"""A model against TVM's import of it."""

import pytest
import torch
from torch import nn
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.torch import from_exported_program

import irtest


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.norm.running_mean.normal_()
        self.head = nn.Linear(2, 3)

    def forward(self, image):
        hidden = nn.functional.max_pool2d(self.norm(self.conv(image)).relu(), 3, 2, 1)
        hidden = nn.functional.pixel_shuffle(hidden, 2)
        return self.head(nn.functional.adaptive_avg_pool2d(hidden, 1).flatten(1))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.norm = nn.LayerNorm(8)
        self.project = nn.Linear(8, 24)

    def forward(self, ids, mask):
        hidden = self.norm(self.embedding(ids))
        query, key, value = self.project(hidden).split(8, dim=-1)
        scores = (query @ key.transpose(1, 2) / 8**0.5).masked_fill(mask[:, None] == 0, -1e4)
        return hidden + nn.functional.gelu(scores.softmax(-1) @ value)


def tokens(*shape):
    return torch.ones(shape, dtype=torch.int64), torch.ones(shape, dtype=torch.int64)


def imported(model, inputs):
    return from_exported_program(torch.export.export(model, inputs))


@pytest.mark.parametrize(
    ("kind", "inputs"), [(Convolutional, (torch.zeros(2, 3, 8, 8),)), (Attending, tokens(2, 5))]
)
def test_a_torch_module_is_equivalent_to_its_import(kind, inputs):
    torch.manual_seed(0)
    model = kind().eval()
    module = irtest.load(imported(model, inputs), opaque=False)
    irtest.assert_equivalent(model, module, example_inputs=inputs)


def test_the_import_of_other_weights_is_different():
    torch.manual_seed(0)
    model, inputs = Convolutional().eval(), (torch.zeros(2, 3, 8, 8),)
    module = imported(Convolutional().eval(), inputs)
    assert irtest.diff(model, module, example_inputs=inputs).verdict == "different"


class Wrapped(nn.Module):
    """The first output of a Hugging Face model."""

    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, *inputs):
        names = ("pixel_values",) if len(inputs) == 1 else ("input_ids", "attention_mask")
        return self.model(**dict(zip(names, inputs, strict=True)), **self.options)[0]


def real_model(name):
    import transformers

    if name == "resnet50":
        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        return Wrapped(model), (torch.randn(1, 3, 224, 224),)
    ids = torch.randint(100, 20_000, (2, 7))
    mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    if name == "minilm":
        repository = "sentence-transformers/all-MiniLM-L6-v2"
        model = transformers.AutoModel.from_pretrained(repository, attn_implementation="eager")
        return Wrapped(model), (ids, mask)
    kind, repository = transformers.AutoModelForCausalLM, "distilbert/distilgpt2"
    model = kind.from_pretrained(repository, attn_implementation="eager")
    return Wrapped(model, use_cache=False), (ids, mask)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "minilm", "distilgpt2"])
def test_real_models_from_the_pytorch_importer(name):
    torch.manual_seed(0)
    model, inputs = real_model(name)
    module = irtest.load(imported(model.eval(), inputs), opaque=False)
    (found,) = irtest.compile(module)(*(x.numpy() for x in inputs))
    torch.testing.assert_close(torch.from_numpy(found), model(*inputs), rtol=1e-4, atol=1e-4)
    irtest.assert_equivalent(model, module, example_inputs=inputs)


@pytest.mark.slow
def test_minilm_from_the_onnx_importer():
    import onnx

    from benchmarks.models import path

    model = onnx.load(path("minilm"))
    shapes = {item.name: [2, 7] for item in model.graph.input}
    module = irtest.load(from_onnx(model, shape_dict=shapes), opaque=False)
    irtest.assert_equivalent(path("minilm"), module, dims={"batch_size": 2, "sequence_length": 7})
