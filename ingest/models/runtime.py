"""Loads a transformers model for inference, on the fastest available device and in its fastest dtype."""

import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

from scenemem.errors import MissingExtraError, SceneMemError

GPU_BATCH_SIZE = 32
CPU_BATCH_SIZE = 1  # batching gains nothing on a CPU, and without it a frame's result is independent of its neighbours

logger = logging.getLogger(__name__)


def require_models_extra() -> None:
    """Raise MissingExtraError unless the `models` extra is installed."""
    if not all(map(importlib.util.find_spec, ("torch", "torchvision", "transformers"))):
        raise MissingExtraError("Perception", "models")


class ModelRuntime:
    """A pretrained model with its processor, device and dtype.

    Args:
        name: A Hugging Face model id or a local directory.
        auto_class: The name of the transformers class that loads the model.
        device: A torch device. The default is the GPU, if there is one.
        half_precision: Use a 16-bit dtype if the device supports one natively.
        deferred_module: A submodule whose weights stay on disk until `load_full_model` is called.
    """

    def __init__(
        self,
        name: str,
        auto_class: str,
        device: str | None = None,
        *,
        half_precision: bool = True,
        deferred_module: str | None = None,
    ) -> None:
        require_models_extra()
        import torch
        import transformers

        self.device = _select_device(device)
        self.dtype = _select_fastest_dtype(self.device) if half_precision else torch.float32
        self.batch_size = CPU_BATCH_SIZE if self.device.type == "cpu" else GPU_BATCH_SIZE
        with suppress_loading_output(name):
            self.processor: Any = transformers.AutoProcessor.from_pretrained(name)  # type: ignore[no-untyped-call]
            self.model: Any = getattr(transformers, auto_class).from_pretrained(name)
        _fuse_batch_norms(self.model)
        self.model.requires_grad_(False)
        self._deferred_modules = {deferred_module: self.model._modules.pop(deferred_module)} if deferred_module else {}
        self._move_to_device(self.model)

    def _move_to_device(self, module: Any) -> Any:
        """Cast only the state dict: non-persistent buffers, such as RoPE's frequencies, need full precision."""
        import torch

        for weight in module.state_dict(keep_vars=True).values():
            if weight.is_floating_point():
                memory_format = torch.channels_last if weight.dim() == 4 else torch.preserve_format
                weight.data = weight.data.to(self.dtype, memory_format=memory_format)
        return module.to(self.device)

    def load_full_model(self) -> Any:
        """Load the deferred submodule, if any, and return the model."""
        while self._deferred_modules:
            name, module = self._deferred_modules.popitem()
            self.model.add_module(name, self._move_to_device(module))
        return self.model

    def prepare_inputs(self, **arguments: Any) -> Any:
        """Run the processor on `images` or `text`, and return tensors on the model's device and in its dtype."""
        import torch

        if "images" in arguments:
            arguments["images"] = [torch.tensor(image).permute(2, 0, 1) for image in arguments["images"]]
            arguments["device"] = self.device
        inputs = self.processor(**arguments, return_tensors="pt")
        for name, value in list(inputs.items()):
            if torch.is_tensor(value) and value.dtype == torch.float64:  # such as SAM's boxes. MPS has no float64
                inputs[name] = value.float()
        inputs = inputs.to(self.device)
        if "images" in arguments:
            inputs["pixel_values"] = inputs["pixel_values"].to(self.dtype, memory_format=torch.channels_last)
        return inputs


@contextmanager
def suppress_loading_output(name: str) -> Iterator[None]:
    """Silence transformers' warnings and progress bars, and convert a failure to load `name` into SceneMemError."""
    import transformers

    transformers_logging: Any = transformers.utils.logging
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    previous_hook = transformers_logging.set_tqdm_hook(
        lambda factory, arguments, options: factory(*arguments, **{**options, "disable": True})
    )
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        raise SceneMemError(f"Cannot load the model '{name}': {str(error).strip().splitlines()[0]}") from error
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(previous_hook)


@cache
def _select_device(name: str | None) -> Any:
    """Return the named torch device. By default it is CUDA or MPS if a kernel launches there, and else the CPU."""
    import torch

    accelerator = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name or accelerator)
        (torch.ones(1, device=device) + 1).item()  # a build without kernels for this GPU fails only here
    except (RuntimeError, AssertionError) as error:
        message = f"Cannot use the device '{name or accelerator}': {str(error).splitlines()[0]}"
        if name:
            raise SceneMemError(message) from error
        logger.warning(message)
        device = torch.device("cpu")
    logger.info(f"Running the models on {torch.cuda.get_device_name(device) if device.type == 'cuda' else device}")
    return device


def _select_fastest_dtype(device: Any) -> Any:
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    has_bfloat16 = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if has_bfloat16 else torch.float32


def _fuse_batch_norms(model: Any) -> None:
    """Fuse each frozen batch norm of a ResNet into the preceding convolution, which saves a quarter of DETR's time."""
    import torch

    for parent in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
                conv.weight, conv.bias = torch.nn.utils.fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
                )
                setattr(parent, name, torch.nn.Identity())
