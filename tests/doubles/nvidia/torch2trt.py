"""A double of torch2trt. It takes only calls that both 0.5 and the master branch convert.

It then builds with the double of TensorRT, from an ONNX export. A torch without a GPU is made to
look like one that has.
"""

import os
import tempfile
import warnings

import torch

import tensorrt as trt

_CONVERTED = """
    __add__ __getitem__ __mul__ __pow__ __sub__ __truediv__ abs add avg_pool2d cat ceil clamp_max
    clamp_min conv2d conv_transpose2d cos div exp floor interpolate layer_norm leaky_relu linear log
    matmul max_pool2d mean mul neg pad permute pow reciprocal relu reshape sigmoid sin softmax
    softplus softsign sqrt sub sum tanh"""
_CONVERTED += " _pad"  # the name of functional.pad in torch 1.10
_LOOKS = "__get__ dim size"

torch.cuda.is_available = lambda: True
torch.Tensor.cuda = torch.nn.Module.cuda = lambda self: self


class _Watched(torch.Tensor):
    calls = set()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.calls.add(function.__name__)
        return super().__torch_function__(function, types, args, kwargs or {})


class TRTModule:
    def __init__(self, engine):
        self.engine = engine

    def state_dict(self):
        return {"engine": bytearray(self.engine)}


class _Quiet(trt.ILogger):
    def log(self, severity, message):
        pass


def torch2trt(
    module, inputs, input_names, output_names, fp16_mode=False, max_workspace_size=1 << 25
):
    if isinstance(module, torch.jit.ScriptModule):
        raise AttributeError("'Tensor' object has no attribute '_trt'")
    module(inputs[0].as_subclass(_Watched))
    for name in _Watched.calls - {*_CONVERTED.split(), *_LOOKS.split()}:
        print("Warning: Encountered known unsupported method", name)
        raise AttributeError("'Tensor' object has no attribute '_trt'")
    builder = trt.Builder(_Quiet())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    names = {"input_names": input_names, "output_names": output_names}
    names.update({} if torch.__version__.startswith("1.") else {"dynamo": False})
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = os.path.join(folder, "traced.onnx")
        torch.onnx.export(module, tuple(inputs), path, opset_version=13, **names)
        if not trt.OnnxParser(network, _Quiet()).parse_from_file(path):
            return TRTModule(None)
    config = builder.create_builder_config()
    config._limit = max_workspace_size
    if fp16_mode:
        config.set_flag(trt.BuilderFlag.FP16)
    return TRTModule(builder.build_serialized_network(network, config))
