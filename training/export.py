"""Conversion from torch to int8 ONNX."""

import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn


def export_module(
    module: nn.Module, examples: dict[str, Tensor], output_names: list[str], path: Path
) -> None:
    """Write `module` to `path` for inputs of any length, with int8 matrix products."""
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory) / "float.onnx"
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            float_path,
            input_names=list(examples),
            output_names=output_names,
            dynamic_axes={name: {1: f"{name}_frames"} for name in [*examples, *output_names]},
            opset_version=20,
            dynamo=False,
        )
        quantize_dynamic(
            float_path,
            path,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            # Full-range weights overflow the 16-bit sums on processors without VNNI.
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )
