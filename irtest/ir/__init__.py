"""The intermediate representation: small, immutable and much like TVM's Relax."""

from irtest.base.errors import (
    CannotRun,
    Error,
    LimitExceeded,
    Malformed,
    ParseError,
    RunError,
    TypeMismatch,
)
from irtest.ir.builder import Builder, scalar
from irtest.ir.dims import Dim, Sym, symbol
from irtest.ir.expr import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Constant,
    Expr,
    Function,
    FunctionCall,
    If,
    Loop,
    Module,
    ShapeExpr,
    TupleExpr,
    TupleItem,
    Var,
)
from irtest.ir.op import Attrs, Op, Role
from irtest.ir.structure import structural_diff, structural_equal
from irtest.ir.text.parser import parse
from irtest.ir.types import TensorType, TupleType, Type, tensor
from irtest.ir.verifier import verify

__all__ = [
    "Atom",
    "Attrs",
    "Binding",
    "Block",
    "Body",
    "Builder",
    "Call",
    "CannotRun",
    "Constant",
    "Dim",
    "Error",
    "Expr",
    "Function",
    "FunctionCall",
    "If",
    "LimitExceeded",
    "Loop",
    "Malformed",
    "Module",
    "Op",
    "ParseError",
    "Role",
    "RunError",
    "ShapeExpr",
    "Sym",
    "TensorType",
    "TupleExpr",
    "TupleItem",
    "TupleType",
    "Type",
    "TypeMismatch",
    "Var",
    "parse",
    "scalar",
    "structural_diff",
    "structural_equal",
    "symbol",
    "tensor",
    "verify",
]
