"""The default model's ONNX graph: the base model, followed by the nodes that the recipe adds."""

import onnx

from fpcore.models.registry import BUNDLED_DIRECTORY

_ADDED_PREFIX = "added/"
_BASE_LOGITS_NAME = "base_logits"


def _rename_tensor(graph: onnx.GraphProto, old_name: str, new_name: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new_name if name == old_name else name for name in names]


def _read_bundled_model() -> onnx.ModelProto:
    return onnx.load(BUNDLED_DIRECTORY / "default" / "model.onnx")


def load_base_model() -> onnx.ModelProto:
    """Return the bundled default model without the nodes that `append_to_base_model` added."""
    model = _read_bundled_model()
    graph = model.graph
    for entries in (graph.node, graph.initializer):
        for index in reversed(range(len(entries))):
            if entries[index].name.startswith(_ADDED_PREFIX):
                del entries[index]
    _rename_tensor(graph, _BASE_LOGITS_NAME, "logits")
    del graph.output[2:]
    return model


def append_to_base_model(addition: onnx.ModelProto) -> onnx.ModelProto:
    """Return the base model followed by `addition`, with the outputs logits, encoded and word.

    `addition` has the inputs base_logits and encoded, and the outputs logits and word.
    """
    model = load_base_model()
    graph = model.graph
    _rename_tensor(graph, "logits", _BASE_LOGITS_NAME)
    added = onnx.compose.add_prefix_graph(addition.graph, _ADDED_PREFIX)
    for name in (_BASE_LOGITS_NAME, "encoded", "logits", "word"):
        _rename_tensor(added, _ADDED_PREFIX + name, name)
    for index, node in enumerate(added.node):
        node.name = f"{_ADDED_PREFIX}{index}"
    graph.node.extend(added.node)
    graph.initializer.extend(added.initializer)
    graph.output.append(onnx.helper.make_tensor_value_info("word", onnx.TensorProto.FLOAT, None))
    return model
